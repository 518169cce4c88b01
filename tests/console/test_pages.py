def test_static_files_need_no_api_key_and_forbid_inline_code_and_other_origins(make_client):
    client = make_client(api_keys="reader-0123456789")
    page = client.get("/")
    script = client.get("/console/js/main.js")
    assert page.headers["content-type"].startswith("text/html")
    assert script.headers["content-type"].startswith("text/javascript")
    policy = dict(directive.split(" ", 1) for directive in page.headers["content-security-policy"].split("; "))
    assert policy["default-src"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert client.get("/console/%2e%2e/pages.py").status_code == 404
