import pytest

from tests.support import missing


@pytest.mark.parametrize("ci", ["", "true"])
def test_a_missing_package_fails_only_in_ci(pytester, monkeypatch, ci):
    """A skip for any other reason stays a skip."""
    monkeypatch.setenv("CI", ci)
    pytester.makepyfile(
        test_module="import pytest; pytest.importorskip('absent_framework')",
        test_functions="""
        import pytest
        def test_browser(): pytest.skip("chromium is not installed")
        def test_platform(): pytest.skip("needs fork")
        """,
    )
    result = pytester.runpytest_inprocess(
        "--continue-on-collection-errors", "-pno:asyncio", plugins=[missing]
    )
    result.assert_outcomes(**({"errors": 1, "failed": 1, "skipped": 1} if ci else {"skipped": 3}))
