"""Settings, all read from the environment. docs/operators.md lists them.

With none set, this is an embedded consortium on loopback: SQLite and a file broker in one folder.
Naming a database server or a public address makes it production, which must be fully configured.
"""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from csp.constants import NONE, SELF
from django.core.exceptions import ImproperlyConfigured

from consortium.home import default_home, stored_secret

django_stubs_ext.monkeypatch()
env = environ.Env()

LOOPBACK = ["127.0.0.1", "localhost", "[::1]"]
HOME = Path(env.str("CONSORTIUM_HOME", "") or default_home()).resolve()
HOME.mkdir(mode=0o700, parents=True, exist_ok=True)


def _named_file(variable: str, *suffixes: str) -> Path | None:
    """A relative path is taken from the home."""
    if not (name := env.str(variable, "")):
        return None
    if not ((path := HOME / name).is_file() and path.suffix.lower() in suffixes):
        raise ImproperlyConfigured(
            f"{variable} must name a file that ends in {' or '.join(suffixes)}. {path} is none."
        )
    return path


def _prices(variable: str) -> dict[str, float]:
    """By a part of a device's name. The empty one stands for every other device."""
    text = env.str(variable, "").strip()
    entries = text.split(",") if "=" in text else [f"*={text}"] * bool(text)
    found = [re.fullmatch(r"\s*([^=]+?)\s*=\s*(\d{1,9}(?:\.\d+)?)\s*", each) for each in entries]
    if not all(found):
        raise ImproperlyConfigured(
            f"{variable} must be a price such as 2.50, or a list such as "
            f"H100=2.50,A100=1.40,*=0.10, and not {text!r}."
        )
    return {each[1].strip("*"): float(each[2]) for each in found if each}


CONSORTIUM_NAME = env.str("CONSORTIUM_NAME", "LM Consortium")
CONSORTIUM_CONTACT = env.str("CONSORTIUM_CONTACT", "").strip()
CONSORTIUM_LOGO = _named_file("CONSORTIUM_LOGO", ".svg", ".png", ".jpg", ".jpeg", ".webp")
CONSORTIUM_ABOUT = _named_file("CONSORTIUM_ABOUT", ".txt")
SOURCE_URL = env.str("CONSORTIUM_SOURCE", "")
ALLOWED_HOSTS = env.list("ALLOWED_HOSTS", default=[])
_public = [host for host in ALLOWED_HOSTS if host not in LOOPBACK]
SITE_URL = env.str("CONSORTIUM_URL", "").rstrip("/") or (
    f"https://{_public[0]}" if _public else "http://127.0.0.1:8000"
)
PRODUCTION = bool(
    env.str("DATABASE_URL", "") or _public or urlsplit(SITE_URL).hostname not in [*LOOPBACK, "::1"]
)
if PRODUCTION:
    if _unset := [name for name in ("SECRET_KEY", "ALLOWED_HOSTS") if not env.str(name, "")]:
        raise ImproperlyConfigured(
            f"Set {' and '.join(_unset)}: a consortium with a database server or a public address "
            "needs a secret key and the host names that it answers to."
        )
else:
    ALLOWED_HOSTS = LOOPBACK
SECRET_KEY = env.str("SECRET_KEY", "") or stored_secret(HOME / "secret-key")
DEBUG = False

INSTALLED_APPS = [
    "consortium.members",
    "consortium.suites",
    "consortium.runs",
    "consortium.results",
    "consortium.boards",
    "consortium.calibration",
    "consortium.previews",
    "consortium.launches",
    "consortium.governance",
    "consortium.operations",
    "consortium.site",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "corsheaders",
    "csp",
    "django_htmx",
    "django_otp",
    "django_otp.plugins.otp_static",
    "django_otp.plugins.otp_totp",
    "ninja",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "corsheaders.middleware.CorsMiddleware",
    "csp.middleware.CSPMiddleware",
    "consortium.site.limits.enforce_limits",
    "consortium.site.idempotency.act_once",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "consortium.site.refusals.RefusalMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "consortium.urls"
NINJA_PAGINATION_CLASS = "consortium.api.base.Paging"
WSGI_APPLICATION = "consortium.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "consortium.site.context.consortium",
            ],
        },
    }
]
LANGUAGE_CODE = "en-gb"
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Storage

DATABASES: dict[str, dict[str, Any]]
if env.str("DATABASE_URL", ""):
    DATABASES = {"default": env.db_url("DATABASE_URL")}
    DATABASES["default"] |= {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}
else:
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "site.sqlite3"}}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["OPTIONS"] = {
        # A deferred transaction that turns into a writer fails at once instead of waiting its turn.
        "transaction_mode": "IMMEDIATE",
        "timeout": 10,
        "init_command": "PRAGMA journal_mode=WAL",
    }

_files: dict[str, Any] = {
    "BACKEND": "django.core.files.storage.FileSystemStorage",
    "OPTIONS": {"location": HOME / "files"},
}
if _bucket := env.str("CONSORTIUM_S3_BUCKET", ""):
    from botocore.config import Config  # type: ignore[import-untyped]

    # The client's own patience runs to many minutes. Its default signature for links is obsolete.
    _client = Config(
        connect_timeout=3, read_timeout=15, retries={"max_attempts": 1}, signature_version="s3v4"
    )
    _files = {
        "BACKEND": "storages.backends.s3.S3Storage",
        "OPTIONS": {"bucket_name": _bucket, "client_config": _client},
    }
S3_REDIRECTS = env.bool("CONSORTIUM_S3_REDIRECTS", True)
STORAGES = {
    "default": _files,
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
SIGNING_KEYS = Path(env.str("CONSORTIUM_KEYS", "") or HOME / "keys")
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

# Queue

CELERY_BROKER_URL = env.str("CELERY_BROKER_URL", "") or f"sqla+sqlite:///{HOME}/broker.sqlite3"
TICK_SECONDS = env.float("CONSORTIUM_TICK_SECONDS", 15)
LEASE_SECONDS = env.float("CONSORTIUM_LEASE_SECONDS", 120)
MAX_ATTEMPTS = env.int("CONSORTIUM_MAX_ATTEMPTS", 3)
RUN_TIME_LIMIT_SECONDS = env.float("CONSORTIUM_RUN_HOURS", 48) * 3600
CHECKPOINT_SECONDS = env.float("CONSORTIUM_CHECKPOINT_MINUTES", 10) * 60
if not CHECKPOINT_SECONDS > 0:
    raise ImproperlyConfigured("CONSORTIUM_CHECKPOINT_MINUTES must be more than 0.")
HOUR_PRICES = _prices("CONSORTIUM_HOUR_PRICE")
CURRENCY = env.str("CONSORTIUM_CURRENCY", "").strip() or "USD"
HUB_ENDPOINT = env.str("HF_ENDPOINT", "") or None
HUB_TOKEN = env.str("HF_TOKEN", "") or None

# Accounts and mail

AUTH_USER_MODEL = "members.Delegate"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 12},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "account"
LOGOUT_REDIRECT_URL = "/"
AXES_FAILURE_LIMIT = 8
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "site/accounts/locked.html"
AXES_CLIENT_IP_CALLABLE = "consortium.site.limits.client_address"
AXES_USERNAME_FORM_FIELD = "username"
AXES_USERNAME_CALLABLE = "consortium.site.limits.login_name"
AXES_RESET_ON_SUCCESS = True
AXES_VERBOSE = False
OTP_TOTP_ISSUER = CONSORTIUM_NAME

if not (_mail := env.str("EMAIL_URL", "")) and PRODUCTION:
    raise ImproperlyConfigured(
        "Set EMAIL_URL, such as smtp+tls://user:password@host:587: members learn of invitations, "
        f"votes and reviews by mail. To have it written to {HOME / 'mail'} and sent to nobody, "
        "set EMAIL_URL=files."
    )
vars().update(env.email_url_config(f"filemail:///{HOME}/mail" if _mail in ("", "files") else _mail))
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = env.str("CONSORTIUM_MAIL_FROM", f"consortium@{urlsplit(SITE_URL).hostname}")

# Safety

_https = SITE_URL.startswith("https://")
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _https
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = _https
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if _https else 0
# Probes, and workers on the private network, reach the site without passing the TLS proxy.
SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz|metrics)$", r"^api/v1/worker/"]
TRUSTED_PROXIES = env.int("CONSORTIUM_PROXIES", 1 if _https else 0)
if TRUSTED_PROXIES:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
CSRF_TRUSTED_ORIGINS = [SITE_URL]
CSRF_FAILURE_VIEW = "consortium.site.refusals.stale_form"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}
# Pages on other origins may read what is public. They can send neither a token nor a cookie.
CORS_ALLOW_ALL_ORIGINS = True
CORS_URLS_REGEX = r"^/(api/v1/(?!worker/).*|feed\.atom|keys\.pem|results/.*\.(svg|bib))$"
CORS_ALLOW_METHODS = ["GET", "HEAD"]
CORS_ALLOW_HEADERS = ["content-type", "if-none-match", "if-range", "range"]
CORS_EXPOSE_HEADERS = ["content-disposition", "content-range", "etag", "retry-after"]
WRITES_PER_MINUTE = env.int("CONSORTIUM_WRITES_PER_MINUTE", 60)
READS_PER_MINUTE = env.int("CONSORTIUM_READS_PER_MINUTE", 1200)
DATA_UPLOAD_MAX_MEMORY_SIZE = 128 * 2**20
CACHES = {
    name: {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "LOCATION": name,
        "OPTIONS": {"MAX_ENTRIES": entries},
    }
    for name, entries in {"default": 300, "limits": 20_000}.items()
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {
            "()": "pythonjsonlogger.json.JsonFormatter",
            "format": "%(asctime)s %(levelname)s %(name)s %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"consortium": {"level": env.str("CONSORTIUM_LOG_LEVEL", "INFO")}},
}
