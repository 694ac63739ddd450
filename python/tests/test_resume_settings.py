"""Steps that read their settings through a library are reused until those settings change."""

SCRIPT = """
import argparse, click, decouple, toml, typer, yaml
from dotenv import dotenv_values, load_dotenv
from omegaconf import OmegaConf
from pydantic_settings import BaseSettings, SettingsConfigDict

class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="APP_")
    rate: int = 1

load_dotenv()
decouple.config("NAME")
parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, default=2)

def by_dotenv(): return dotenv_values()["NAME"]
def by_decouple(): return decouple.config("NAME")
def by_pydantic(): return Settings()
def by_omegaconf(): return OmegaConf.load("job.yaml").place
def by_yaml(): return yaml.safe_load(open("job.yaml"))
def by_toml(): return toml.load("job.toml")
def by_argparse(): return parser.parse_args().size
def by_click(): click.echo("one"), typer.secho("two", fg=typer.colors.RED)
for read in (by_dotenv, by_decouple, by_pydantic, by_omegaconf, by_yaml, by_toml, by_argparse, by_click):
    print(read())
"""


def test_only_the_steps_whose_settings_changed_run_again(project):
    project.write("main.py", SCRIPT)
    project.write(".env", "NAME=shop${SUFFIX}")
    project.write("job.yaml", "place: ${oc.env:PLACE,here}")
    project.write("job.toml", "size = 1")

    def run_again(*words, **variables):
        project.trust_all()
        project.env |= variables
        assert project.run("main.py", *words).stdout == project.python("main.py", *words).stdout
        steps = [it["data"] for it in project.steps() if it["data"]["name"].startswith("by_")]
        return {it["name"] for it in steps if not it.get("reused")}

    project.run()
    assert run_again(UNRELATED="1") == set()
    changed = run_again("--size=3", SUFFIX="s", app_rate="2", PLACE="there")
    assert changed == {"by_dotenv", "by_decouple", "by_pydantic", "by_omegaconf", "by_argparse"}
