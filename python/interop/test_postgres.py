"""A database server, whose drivers are native code."""

import os
import shutil
import subprocess
import tempfile

import pytest


@pytest.fixture
def database():
    """The server listens only on a socket in its own folder, and refuses to run as root."""
    folder, user = tempfile.mkdtemp(dir="/tmp"), "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def control(*words):
        subprocess.run(
            ["pg_ctl", "-s", "-D", f"{folder}/data", *words], user=user, cwd=folder, check=True
        )

    control("init", "-o", "--username=tester --auth=trust")
    control("start", "-l", f"{folder}/log", "-o", f"-c listen_addresses='' -k {folder}")
    yield f"postgresql+psycopg://tester@/postgres?host={folder}"
    control("stop", "-m", "immediate")
    shutil.rmtree(folder)


def test_tables_give_edges_and_no_query_is_reused_or_replayed(project, database):
    project.write("main.py", f"""
        import sqlalchemy as sa
        def sql(text):
            with sa.create_engine({database!r}).begin() as db:
                result = db.execute(sa.text(text))
                return result.scalar() if result.returns_rows else None
        def fill(): sql("create table if not exists orders (n int); insert into orders values (1)")
        def count(): return sql("select count(*) from public.orders")
        fill()
        print(count())""")  # fmt: skip
    assert project.run().stdout == "1\n"
    assert project.edges() == {("fill", "count", "postgresql:///postgres/orders")}
    project.trust_all()
    project.agentlog("replay", "--execute", code=1)
    assert project.run().stdout == "2\n"


@pytest.mark.parametrize(
    "connect",
    [
        "import psycopg; db = psycopg.connect(URL)",
        "import psycopg2; db = psycopg2.connect(URL)",
        "import psycopg2.extras as it, psycopg2; db = psycopg2.connect(URL, it.NamedTupleConnection)",
        "import psycopg2.extras as it, psycopg2; db = psycopg2.connect(URL, cursor_factory=it.DictCursor)",
    ],
)
def test_a_write_on_an_open_connection_is_not_repeated(project, database, connect):
    project.write("main.py", f"""
        import os
        URL = {database.replace("+psycopg", "")!r}
        {connect}
        def fill():
            with db.cursor() as cursor:
                cursor.execute("create table if not exists orders (n int); insert into orders values (%s)" % 1)
                db.commit()
                cursor.execute("select count(*) from orders")
                print(cursor.fetchone())
            assert os.path.exists("fixed")
        fill()""")  # fmt: skip
    first = project.run(code=1).stdout
    assert project.python("main.py", code=1).stdout == first.replace("1", "2")
    project.write("fixed", "")
    assert "fill (write postgresql://" in project.agentlog("run", "--continue", code=1).stderr
    done = project.agentlog("run", "--continue", "--allow-repeat", "fill")
    assert done.stdout.endswith(first.replace("1", "3"))
