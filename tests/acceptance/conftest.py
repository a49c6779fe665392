import pytest
from harness import Site


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def site(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "postgresql":
            url = request.getfixturevalue("postgres").new_database()
            patch.setenv("DRAFTGATE_DATABASE_URL", url)
        site = Site(tmp_path_factory.mktemp("site"))
        site.start()
        yield site
        site.kill()
