from tests.web.patients.conftest import app, calm, desk, stick  # noqa: F401
