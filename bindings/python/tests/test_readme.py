"""The README's programs, as they stand."""

import re
from collections.abc import Callable
from pathlib import Path

import flakegen

FIRST, SQLALCHEMY, DJANGO = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.DOTALL)


def test_the_first_example(run: Callable[..., str]) -> None:
    assert re.fullmatch(r"\d{19} 2\d{3}-.*\+00:00\n1\n", run(FIRST))


def test_sqlalchemy(run: Callable[..., str]) -> None:
    source = """
from sqlalchemy import create_engine, orm
Base.metadata.create_all(engine := create_engine("sqlite://"))
with orm.Session(engine) as session:
    session.add_all([Order(), Order()])
    print(*[order.id for order in session.query(Order)])
"""
    assert [flakegen.decode(id).time.year >= 2026 for id in set(run(SQLALCHEMY + source).split())] == [True, True]


def test_django_through_makemigrations(run: Callable[..., str], tmp_path: Path) -> None:
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/models.py").write_text(DJANGO)
    (tmp_path / "shop/__init__.py").touch()
    source = """
import django, django.conf, django.core.management as management, sys
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}
django.conf.settings.configure(INSTALLED_APPS=["shop"], DATABASES={"default": database})
django.setup()
management.call_command(*sys.argv[1:], verbosity=0)
if sys.argv[1] == "migrate":
    from shop.models import Order
    print(Order.objects.create().id, Order.objects.create().id)
"""
    run(source, "makemigrations", "shop")
    run(source, "makemigrations", "--check")
    assert [flakegen.decode(id).time.year >= 2026 for id in set(run(source, "migrate").split())] == [True, True]
