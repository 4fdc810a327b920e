"""The catalog's types, each with a preview in every locale."""

from flask import render_template, request

from tidings.ops.preview import render_sample_previews
from tidings.web.runtime import get_catalog


def show_catalog() -> str:
    catalog, required_only = get_catalog(), bool(request.args.get("bare"))
    previews = {
        name: render_sample_previews(catalog, notification_type, required_only=required_only)
        for name, notification_type in catalog.types.items()
    }
    return render_template(
        "ops/catalog.html", catalog=catalog, previews=previews, required_only=required_only
    )
