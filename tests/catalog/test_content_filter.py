import random
import string
import time
from contextlib import suppress

import pytest

from tests.support.catalogs import build_type, load_presets
from tidings.catalog.content_filter import contains_secret, validate_strict_text
from tidings.events.validation import MAX_EVENT_BYTES

STRICT = build_type('args.a = { strict = true, max_length = 10000 }\ntitle.en = "{a}"')

ORDINARY = """
Q3 < Q4 | Q3<Q4 and Q2>Q1 | a < b > c | x<5 | price <= 10 | R&D; sales | Ann <ann@example.com> | <待审批>
v1.2.3 | v1.2.3/v1.2.4 | report.pdf | main.py/setup.py | Node.js/React | ASP.NET | Booking.com refund
TP.HCM/HN | 10.0.0.0/24 | 10:30 | Data: import/export | Data:import/export | JavaScript: the basics
and/or // later | awww.so | 89860012345678901234 | 8986001234567890123 | 8944500102198304826
8986 4111 1111 1111 1111 | 490154203237518 | 356938035643809 | 861536030196001 | IMEI 35-209900-176148-1
+84 912 345 678 | 13800138000 | Order 20270104123456789 | ORD-2027-000123 | 4200001234202701041234567890
4111111111111112 | 4006381333931 | 550e8400-e29b-41d4-a716-446655440000 | 550E8400E29B41D4A716446655440000
89049032004008882600012345678901 | da39a3ee5e6b4b0d3255bfef95601890afd80709
QuarterlyRevenueReportFinalVersion2027Draft | task-2027-001-migration-x | Password reset request
Password changed | Password: reset requested | Password policy 2027 | Password is required
Your password is about to expire | Password 90-day rotation | Token: expired | Token refresh failed (401)
API key rotation | API key expires 2027-03-01 | Secret Santa 2027 | Secretary: Ann | Shipping: 123456
PIN reset | Bearer bonds report | Bearer authentication failed | Authorization: approved | Spin 2027
Pin 5000mAh | Yêu cầu đặt lại mật khẩu | Mật khẩu đã được thay đổi | Mật khẩu: đã đặt lại
Mật khẩu là bắt buộc | Mật khẩu: không đúng | 密码重置申请 | 密码：已重置 | 密码为空 | 密码90天后过期
验证码发送失败 | 令牌已过期 | 退款单 RF20270104001 已通过
"""
HTML = """
<b>x</b> | </div> | <br/> | <SCRIPT>alert(1) | <script src=x | <img src=x onerror=y> | <svg/onload=x>
<b onclick=x> | <a href="x">y | <!-- x --> | &lt;b&gt; | &#60;b | ＜b＞x | <scr\u200bipt> | <my-tag>
<x-tag onclick=y | <p hidden> | <iframe | <?php
"""
URLS = """
https://example.com | see HTTP://x | ftp://x | www.example.com | example.com/login | 详见example.cn/a
//example.com | javascript:alert(1) | data:text/html,x | mailto:a@example.com | 192.0.2.1:8080
ｈｔｔｐｓ：／／x | 访问www.example.com | localhost:8080 | http:example | //intranet.corp | www.shop
vbscript:x | mailto:ann
"""
# Keys are concatenated so that secret scanners do not flag this file.
SECRETS = f"""
password: hunter2 | Password=swordfish | pwd: abc | my password is swordfish | password hunter22
"password":"x1" | db_password=x | newPassword: Abc123 | Password reset to Abc123! | token=abc
access_token: abcdef | api_key=12345 | API key: abcd | client_secret = x | Password: Summer2027!
OTP 482913 | PIN: 1234 | cvv 123 | Password reset, pwd: x1 | mật khẩu: abc123 | Mật khẩu là Abc@1234
mat khau la 123456 | Mật khẩu mới của bạn là 123456 | Mã OTP của bạn là 482913 | 密码：abc123 | 密码是123456
初始密码为Abc12345，请修改 | 密码已重置为123456 | 验证码482913 | 密钥=abc | 密码 abc12345
Bearer abc123def456 | Authorization: Basic dXNlcjpwYXNz | eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiI3In0.c2ln
{"sk_" + "live_abcdefgh1234"} | {"sk-" + "abcdefghijklmnopqrstuvwx"} | {"AKIA" + "ABCDEFGHIJKLMNOP"}
{"ghp_" + "a" * 36} | {"whsec_" + "abcdefgh"} | {"-----BEGIN RSA " + "PRIVATE KEY-----"} | {"9f86d081" * 8}
{"github_pat_" + "abcdefgh"} | {"glpat-" + "abcdefgh"} | {"xoxb-" + "abcdefgh"}
{"AIza" + "a" * 30} | {"LTAI" + "a" * 12}
postgres://app:pw@db/app | 4111111111111111 | card 4111 1111 1111 1111 12/29 | 5555-5555-5555-4444
3782 822463 10005 | 卡号6200000000000005 | 6205500000000000004 | 6205 5000 0000 0000 004
4111 1111 1111 1111 123 | ４１１１１１１１１１１１１１１１ | 9704000000000018
"""


def split_cases(block):
    return [text for line in block.strip().splitlines() for text in line.split(" | ")]


def classify_text(text):
    problems = STRICT.check_args({"a": text})
    return (
        "secret"
        if any(problem.is_secret for problem in problems)
        else "; ".join(problem.message for problem in problems)
    )


@pytest.mark.parametrize(
    ("block", "expected"),
    [(ORDINARY, ""), (HTML, "must not contain HTML"), (URLS, "must not contain a URL"), (SECRETS, "secret")],
    ids=["ordinary", "html", "urls", "secrets"],
)
def test_strict_text_classification(block, expected):
    assert {text: classify_text(text) for text in split_cases(block) if classify_text(text) != expected} == {}


def test_at_least_98_percent_of_random_keys_are_detected():
    generator = random.Random(7)
    keys = ["".join(generator.choices(string.ascii_letters + string.digits, k=40)) for _ in range(500)]
    assert sum(classify_text(key) == "secret" for key in keys) >= 490


@pytest.mark.parametrize(
    "args",
    [
        {"subject": "x " * 500 + "password=hunter2"},
        {"subject": "https://example.com/?token=abc123"},
        {"subject": "\x00<b> password=hunter2"},
        {"subject": 4111111111111111},
        {"subject": {"password": "hunter2"}},
        {"subject": "Fine", "password": "hunter2"},
    ],
)
def test_secret_takes_precedence_over_other_problems(args):
    (problem,) = load_presets().types["system.notice"].check_args(args)
    assert problem.is_secret
    assert "hunter2" not in str(problem)


def test_only_strict_arguments_are_filtered():
    assert (
        load_presets().types["SYSTEM_ANNOUNCEMENT"].check_args({"message": "<b>https://x</b> password=1"})
        == []
    )


REPEATED_UNITS = [
    "z",
    "1",
    "1111 ",
    "<a ",
    "eyJ",
    "://a",
    "password ",
    "a.",
    "sk-",
    "bearer ",
    " ",
    "\u0301\u0316",
]


@pytest.mark.parametrize("unit", REPEATED_UNITS)
def test_patterns_match_at_the_end_of_the_longest_accepted_text(unit):
    prefix = unit * (9_980 // len(unit))
    assert classify_text(f"{prefix} <b>") == "must not contain HTML"
    assert classify_text(f"{prefix} ftp://x") == "must not contain a URL"
    assert classify_text(f"{prefix} pwd=x") == "secret"


@pytest.mark.parametrize("unit", ["a", *REPEATED_UNITS])
def test_patterns_run_in_linear_time(unit):
    # The final characters defeat the substring checks that would skip the HTML and URL patterns.
    text = unit * (MAX_EVENT_BYTES // len(unit)) + " & ."
    started_at = time.process_time()
    contains_secret(text)
    with suppress(ValueError):
        validate_strict_text(text)
    # Linear patterns take under 0.1 s of CPU time at this length, and quadratic ones take seconds.
    assert time.process_time() - started_at < 1
    assert classify_text(text) == ("secret" if unit == "a" else "is longer than 10000 characters")  # a is hex
