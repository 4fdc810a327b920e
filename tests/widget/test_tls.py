import copy

from playwright.sync_api import expect

from tests.deployment.proxies import run_nginx
from tests.support.certificates import create_certificate
from tests.support.ports import allocate_port
from tests.widget.events import send_like


def test_the_widget_is_live_over_wss_behind_nginx(show_widget, inbox, service, tmp_path):
    certificate, key = create_certificate(tmp_path)
    tls_files = {"fullchain.pem": certificate.read_text(), "privkey.pem": key.read_text()}
    port, sockets = allocate_port(), []
    proxied_inbox = copy.copy(inbox)
    proxied_inbox.service = proxy = copy.copy(service)
    proxy.url, proxy.ws_url = f"https://127.0.0.1:{port}", f"wss://127.0.0.1:{port}/ws"
    with run_nginx(tmp_path, port, [service.port] * 2, tls_files):
        widget = show_widget(
            proxied_inbox,
            ignore_https_errors=True,
            prepare_page=lambda page: page.on("websocket", lambda socket: sockets.append(socket.url)),
        ).open_panel()
        send_like(inbox, "Ann")
        widget.click_row_action("Ann liked", "Mark as read")
        expect(widget.badge).to_have_count(0)
        assert sockets == [proxy.ws_url]
