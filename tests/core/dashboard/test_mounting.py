"""Who may see and do what in a mounted dashboard."""

import re

import pytest
from fastapi.testclient import TestClient

import tenuto
from tenuto import ext
from tenuto_fastapi.http import dashboard_router
from tenuto_flask.http import dashboard_blueprint
from tests.core.dashboard import desk, sites


@pytest.fixture(params=["fastapi", "flask"])
def visitor(request, server, id):
    """Makes a browser for a user."""
    app = getattr(sites, f"for_{request.param}")(address=server.address, task_queue=id)

    def make(user):
        if request.param == "fastapi":
            return TestClient(app, cookies={"user": user} if user else {}, follow_redirects=False)
        browser = app.test_client()
        if user:
            browser.set_cookie("user", user)
        return browser

    return make


@pytest.fixture
def job(make_temporal, id):
    client = make_temporal(**desk.SETTINGS, task_queue=id).client
    return client.enqueue(desk.send_newsletter.with_options(id=id))


def token_for(browser):
    return re.search("tenuto_token=([^;]+)", browser.get("/ops/outbox").headers["Set-Cookie"])[1]


@pytest.mark.parametrize("mount", [dashboard_router, dashboard_blueprint])
def test_it_cant_be_mounted_without_a_check(mount):
    with pytest.raises(tenuto.ConfigurationError, match="needs `authorize`"):
        mount(authorize=None)


def test_only_true_itself_lets_someone_in():
    assert [bool(ext.Dashboard.refusal(each)) for each in (True, 1, "ada")] == [False, True, True]


def test_nothing_is_served_to_a_stranger(visitor):
    for name in ("", *ext.Dashboard.PAGES, *ext.Dashboard.FILES):
        calls = (visitor(None).get, visitor(None).post)
        assert [call(f"/ops/{name}").status_code for call in calls] == [403, 403]


def test_an_action_needs_the_right_and_a_post_from_the_page(visitor, job):
    ada, viewer, url = visitor("ada"), visitor("bo"), f"/ops/run?id={job.id}"
    form = {"action": "terminate", "sure": "yes"}
    own, viewers = (form | {"tenuto_token": token_for(each)} for each in (ada, viewer))
    assert ("Terminate" in ada.get(url).text, "Terminate" in viewer.get(url).text) == (True, False)
    refused = [
        viewer.post(url, data=viewers),
        ada.post(url, data=form),
        ada.post(url, data=viewers),
        visitor("ada").post(url, data=form | {"tenuto_token": ""}),
        ada.post(url, data=own, headers={"Sec-Fetch-Site": "same-site"}),
    ]
    assert [each.status_code for each in refused] == [403] * 5
    assert ada.post(url, data=own | {"filler": "x" * 2**20}).status_code == 413
    ada.get(f"{url}&action=terminate&sure=yes&tenuto_token={own['tenuto_token']}")
    assert job.state() == "waiting"
    assert ada.post(url, data=own).status_code == 303
    assert "terminated: By ada" in ada.get(url).text
