"""call.py psycopg|asyncpg: runs statements with bound parameters.

Standard input is a JSON list of [SQL, parameter...]. A parameter is given to the driver as it is,
except that {"time": ISO} is a datetime and {"seconds": N} a timedelta. For each statement one line
is printed: the first row's values, or the SQLSTATE.
"""
import asyncio
import json
import re
import sys
from datetime import datetime, timedelta


def native(value):
    if "time" in value:
        return datetime.fromisoformat(value["time"])
    return timedelta(seconds=value["seconds"])


def show(row):
    print("|".join(str(value) for value in row or ()))


def with_psycopg(statements):
    import psycopg

    with psycopg.connect(autocommit=True, prepare_threshold=None) as db:
        for sql, *values in statements:
            try:
                cursor = db.execute(
                    re.sub(r"\$(\d+)", r"%(\1)s", sql),
                    {str(number): value for number, value in enumerate(values, 1)},
                )
                show(cursor.fetchone() if cursor.description else None)
            except psycopg.Error as error:
                print(error.sqlstate)


async def with_asyncpg(statements):
    import asyncpg

    db = await asyncpg.connect(statement_cache_size=0)
    for sql, *values in statements:
        try:
            show(await db.fetchrow(sql, *values))
        except asyncpg.PostgresError as error:
            print(error.sqlstate)
    await db.close()


if __name__ == "__main__":
    given = json.load(sys.stdin, object_hook=native)
    if sys.argv[1] == "psycopg":
        with_psycopg(given)
    else:
        asyncio.run(with_asyncpg(given))
