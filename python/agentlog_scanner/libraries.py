"""Tells user code from libraries, and says which libraries keep no state out of sight."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from . import context

# These either keep no state between calls, or have all of it watched in `world`.
_KNOWN = """
abc array ast asyncio base64 binascii bisect builtins bz2 calendar cmath codecs collections
colorsys concurrent contextlib copy copyreg csv dataclasses datetime decimal difflib email enum
errno filecmp fnmatch fractions functools genericpath glob graphlib gzip hashlib heapq hmac html
http io ipaddress itertools json keyword logging lzma math numbers operator os pathlib pickle posix
posixpath pprint queue quopri random re reprlib secrets shlex shutil sqlite3 stat statistics string
struct sys tarfile tempfile textwrap threading time timeit tomllib traceback types typing
unicodedata urllib uuid warnings weakref xml zipfile zlib zoneinfo configparser future thread
blake2 sha3 sha256 sha2 md5 sre frozen_importlib_external sitebuiltins pydecimal
annotationlib compression py_warnings zstd
numpy pandas polars polars_runtime pyarrow scipy sklearn joblib statsmodels xgboost lightgbm
duckdb sqlalchemy requests urllib3 httpx httpx2 openai anthropic pydantic pydantic_core
annotated_types typing_extensions typing_inspection attr attrs yaml tomli orjson dateutil pytz tqdm
bs4 tenacity openpyxl matplotlib seaborn PIL mpl_toolkits cycler
argparse getopt click typer dotenv pydantic_settings omegaconf decouple toml tomlkit
gc multiprocessing tabulate more_itertools toolz unidecode
"""
KNOWN = frozenset(_KNOWN.split())

# Of these modules, only the listed functions are understood.
_ONLY = {
    "os": """cpu_count fspath fsdecode fsencode fdopen fsync getcwd getenv listdir scandir walk stat
        lstat access makedirs mkdir remove unlink rmdir rename replace urandom open close strerror
        readlink PathLike""",
    "sys": "exit exc_info exception getsizeof intern getrecursionlimit getdefaultencoding",
    "warnings": "warn catch_warnings simplefilter filterwarnings",
    "threading": "Thread Lock RLock Event Semaphore BoundedSemaphore Condition Barrier",
    "weakref": "",
    "gc": "collect",
    "multiprocessing": "cpu_count",
    # The rest of these asks the user, or finds the running command.
    "click": "echo secho style format_filename ClickException BadParameter UsageError Abort",
    "typer": "echo secho style unstyle format_filename BadParameter Exit Abort",
}
ONLY = {module: frozenset(names.split()) for module, names in _ONLY.items()}
ONLY["posix"], ONLY["py_warnings"] = ONLY["os"], ONLY["warnings"]

# Ways to read or change what no digest covers.
_UNSEEN = """builtins.globals builtins.eval builtins.exec builtins.__import__ builtins.breakpoint
builtins.input builtins.id codecs.register codecs.register_error copyreg.pickle time.tzset
traceback.extract_stack traceback.format_stack traceback.print_stack polars.sql
polars.SQLContext more_itertools.time_limited toolz.memoize"""
# These read their caller's variables or the times of files, or change a library by being imported.
_UNSEEN_MODULES: tuple[str, ...] = (
    "statsmodels.formula",
    "sklearn.experimental",
    "pyarrow.fs",
    "pyarrow._fs",
)
# No hook sees into another interpreter.
_UNSEEN_MODULES += ("concurrent.interpreters",)
UNSEEN = frozenset(_UNSEEN.split())

_STANDARD = os.path.dirname(os.__file__) + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


def is_library_file(path: str) -> bool:
    """An editable install lies elsewhere, and so counts as user code."""
    return path.startswith(_STANDARD) or _INSTALLED[0] in path or _INSTALLED[1] in path


def is_user_file(path: str) -> bool:
    return not path.startswith("<") and not is_library_file(path)


def is_user_module(module: ModuleType) -> bool:
    names = ModuleType.__getattribute__(module, "__dict__")
    path = names.get("__file__") or next(iter(names.get("__path__") or ()), None)
    return isinstance(path, str) and is_user_file(path)


def is_user_name(module_name: object) -> bool:
    """A module that is not registered was made by hand, so it is no installed library."""
    module = sys.modules.get(module_name) if isinstance(module_name, str) else None
    if isinstance(module, ModuleType):
        return is_user_module(module)
    return root_of(str(module_name)) not in KNOWN and root_of(str(module_name)) not in sys.modules


def root_of(module_name: str) -> str:
    return module_name.partition(".")[0].strip("_")


def can_affect_known(root: str) -> bool:
    """Whether a step that is reused may rely on this library, by name or through another."""
    return root in KNOWN or root in sys.stdlib_module_names or root in context.options.stateless


def objection(module_name: str, name: str = "") -> str | None:
    """Why a step that uses `name` of this library cannot be reused, if there is a reason."""
    root = root_of(module_name)
    if root in context.options.stateless or module_name == "typer.colors":
        return None
    if root not in KNOWN:
        return f"it uses {root}, whose state the scanner cannot see"
    if module_name.startswith(_UNSEEN_MODULES):
        return f"it uses {module_name}, which the scanner cannot follow"
    if f"{root}.{name}" in UNSEEN or (root in ONLY and name not in ONLY[root]):
        return f"it uses {root}{'.' * bool(name)}{name}, which the scanner cannot follow"
    return None
