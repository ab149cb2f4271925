"""orm.py STEP: uses migration.py and models.py of docs/clients.md, which must be on the path."""
import sys
from datetime import datetime, timezone

import migration
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from models import Sale, sales_between
from sqlalchemy import BigInteger, Column, DateTime, Integer, MetaData, Text, create_engine, func
from sqlalchemy.orm import Session, declarative_base

engine = create_engine("postgresql+psycopg2://", future=True)


class Order(declarative_base()):
    __tablename__ = "orders"

    id = Column(BigInteger, primary_key=True)
    ts = Column(DateTime(timezone=True))
    shop = Column(Text)
    cents = Column(Integer)


def at(hour):
    return datetime(2024, 5, 6, hour, tzinfo=timezone.utc)


def migrate(change, commits=True):
    with engine.connect() as db, Operations.context(MigrationContext.configure(db)):
        change()
        if commits:
            db.commit()


def list_unknown_tables():
    with engine.connect() as db:
        changes = compare_metadata(MigrationContext.configure(db), MetaData())
    print(*sorted(change[1].name for change in changes if change[0] == "remove_table"))


def advance(session):
    session.flush()
    session.scalar(func.windowing.advance("reports.sales", at(12)))
    session.commit()


def write_and_read():
    with Session(engine) as session:
        session.add_all(
            Order(id=number, ts=at(hour), shop=shop, cents=number * 100)
            for number, (hour, shop) in enumerate([(9, "a"), (10, "a"), (10, "a"), (11, "b")], 1)
        )
        advance(session)
        sales = sales_between(session, at(10), at(12))
        for sale in sales:
            print(sale.during.lower.hour, sale.during.upper.hour, sale.shop, sale.cents)

        # The object has expired, and is loaded again by its primary key.
        session.get(Order, 2).cents = 50
        advance(session)
        print(sales[0].cents, session.get(Sale, ("a", sales[0].during)) is sales[0])


STEPS = {
    "abandon": lambda: migrate(migration.upgrade, commits=False),
    "upgrade": lambda: migrate(migration.upgrade),
    "compare": list_unknown_tables,
    "use": write_and_read,
    "downgrade": lambda: migrate(migration.downgrade),
}

if __name__ == "__main__":
    STEPS[sys.argv[1]]()
