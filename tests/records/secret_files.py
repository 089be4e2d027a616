"""A model-labelled set of the files that a coding agent reads, with made-up secrets.

In a template, `«kind»` marks a secret, and everything else should stay. Secrets are generated when the set is
read, so that the repository holds none. `TUNING` guided the rules; `held_out_files.HELD_OUT` did not.
"""

import base64
import json
import random
import re
import string
import uuid
from typing import NamedTuple

ALPHANUMERIC = string.ascii_letters + string.digits
BEGIN, END = "-----BEGIN {}PRIVATE" + " KEY-----", "-----END {}PRIVATE" + " KEY-----"


def _some(rng, alphabet, count):
    return "".join(rng.choices(alphabet, k=count))


def _word(rng):
    return "".join(rng.choice("bdfglmnprstvz") + rng.choice("aeiou") for _ in range(rng.randrange(3, 6)))


def _human(rng):
    word = rng.choice([_word(rng), _word(rng).title(), f"{_word(rng).title()}_{_word(rng)}"])
    return word + str(rng.randrange(10, 9999)) + rng.choice(["", "!", "#x", "$"])


KINDS = {
    "password": lambda rng: _some(rng, ALPHANUMERIC, 1) + _some(rng, ALPHANUMERIC + "!#$%&*+-=?@^_~", 17),
    "symbols": lambda rng: _some(rng, ALPHANUMERIC + "!#$%&()*+,-./:;<=>?@[]^_{|}~", 20),
    "human": _human,
    "word": _word,
    "token": lambda rng: _some(rng, ALPHANUMERIC, 32),
    "hex": lambda rng: rng.randbytes(20).hex(),
    "uuid": lambda rng: str(uuid.UUID(bytes=rng.randbytes(16))),
    "base64": lambda rng: base64.b64encode(rng.randbytes(32)).decode(),
    "line": lambda rng: base64.b64encode(rng.randbytes(48)).decode(),
    "last": lambda rng: base64.b64encode(rng.randbytes(8)).decode(),
    "openai": lambda rng: "sk-" + "proj-" + _some(rng, ALPHANUMERIC + "-_", 64),
    "github": lambda rng: "gh" + "p_" + _some(rng, ALPHANUMERIC, 36),
    "aws": lambda rng: "AK" + "IA" + _some(rng, string.ascii_uppercase + "234567", 16),
    "jwt": lambda rng: ".".join(start + _some(rng, ALPHANUMERIC, 30) for start in ("eyJ", "eyJ", "")),
}

TUNING = {
    ".env": """\
NODE_ENV=production
DB_HOST=db.internal
DB_PASSWORD=«symbols»
REDIS_PASS="«symbols»"
export SMTP_PASSWORD='«symbols»'
POSTGRES_PASSWORD=«word»
JWT_SECRET=«hex» # rotate monthly
GITLAB_TOKEN=«token»
AZURE_OPENAI_KEY=«hex»
APP_KEY=«base64»
OPENAI=«openai»
DATABASE_URL=postgres://app:«human»@db:5432/app
MAX_TOKENS=4096
TOKEN_URL=https://login.example.com/oauth2/token
PASSWORD_FILE=/run/secrets/db
STRIPE_SECRET=${STRIPE_SECRET}
""",
    "compose.yaml": """\
services:
  db:
    image: postgres:16
    environment:
      POSTGRES_PASSWORD: «password»
      MYSQL_ROOT_PASSWORD: «word»
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:-«human»}
      API_TOKEN: ${API_TOKEN}
  web:
    environment:
      - SECRET_KEY_BASE=«hex»
      - RABBITMQ_DEFAULT_PASS=«human»
    command: redis-server --requirepass «human»
    secrets:
      - db_password
""",
    "deployment.yaml": """\
env:
  - name: DB_PASSWORD
    value: "«symbols»"
  - name: SERVICE_TOKEN
    value: «token»
  - name: API_KEY
    valueFrom:
      secretKeyRef:
        name: app-secrets
        key: api-key
data:
  password: «base64»
  client-key-data: «line»
  private_key: >-
    «line»
""",
    "credentials.ini": """\
[default]
aws_access_key_id     = «aws»
aws_secret_access_key = «base64»
region = eu-west-1
[client]
user = root
password = «symbols»
[pypi]
password = «word»
""",
    "app.toml": 'title = "app"\n[db]\npassword = "«symbols»"\nprimary_key = "id"\napi_token = \'«uuid»\'\n',
    "application.properties": """\
spring.datasource.url=jdbc:mysql://db:3306/app?user=app&password=«human»&useSSL=true
spring.datasource.password=«password»
server.ssl.key-store=classpath:keystore.p12
server.ssl.key-store-password=«human»
//registry.example.com/:_authToken=«uuid»
""",
    "web.config": """\
<server><username>deploy</username><password>«human»</password></server>
<add key="ApiKey" value="«token»" />
<add connectionString="Server=db;User Id=sa;Password=«human»;Encrypt=true" />
<add connectionString="AccountName=files;AccountKey=«base64»;EndpointSuffix=example.net" />
<property name="password" value="«human»"/>
""",
    "settings.json": """\
{
  "clientSecret": "«symbols»",
  "auths": {"registry.example.com": {"auth": "«base64»"}},
  "env": [{"name": "DB_PASSWORD", "value": "«human»"}],
  "nextPageToken": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA",
  "dependencies": {"cookie": "^0.7.1", "js-tokens": "4.0.0"},
  "password": null
}
""",
    "settings.py": """\
SECRET_KEY = '«symbols»'
DATABASES = {'default': {'USER': 'app', 'PASSWORD': '«password»'}}
token: str = "«token»"
os.environ["SERVICE_API_KEY"] = "«hex»"
password = os.getenv("DB_PASSWORD", "«human»")
client = Client(api_key=settings.api_key, password=password)
api_key = load_api_key_from_env_v2()
secret = input("Secret:") + suffix
""",
    "deploy.sh": """\
curl -H "Authorization: Bearer «token»" -H 'X-Api-Key: «uuid»' https://api.example.com/v1
curl -u admin:«human» https://ci.example.com
mysql -u root -p«human» app
PGPASSWORD=«password» psql -h db
vault login --token «token»
git clone https://oauth2:«token»@git.example.com/app.git
export TOKEN=$(cat /run/token)
""",
    "server.log": """\
12:00:01 GET /callback?state=ok&access_token=«token»&page=2 200
12:00:02 GET /login?next=%2Fapi%3Fapi_key%3D«hex»%26page%3D2 302
12:00:03 \x1b[32mINFO\x1b[0m \x1b[36mpassword\x1b[0m=«human» user=ann
12:00:04 headers={'Authorization': 'Token «hex»', 'Accept': '*/*'}
12:00:05 Cookie: theme=dark; sessionid=«token»
12:00:06 issued «jwt» to ann
12:00:07 invalid password for user ann, token expired
12:00:08 Authorization: Basic «base64»
""",
    "change.diff": f"""\
@@ -1,9 +1,4 @@
-DB_PASSWORD=«password»
+DB_PASSWORD=«symbols»
-  password: «human»
+remote = «github»
-{BEGIN.format("RSA ")}
-«line»
-«line»
-«last»
-{END.format("RSA ")}
""",
    "grep output": f"""\
deploy/production/keys/id_ed25519:1:{BEGIN.format("OPENSSH ")}
deploy/production/keys/id_ed25519-2-«line»
deploy/production/keys/id_ed25519-3-«line»
config/app.yml:12:  password: «word»
""",
    "cat -n output": f"""\
     1\t{BEGIN.format("RSA ")}
     2\tProc-Type: 4,ENCRYPTED
     3\t
     4\t«line»
     5\t«last»
     6\t{END.format("RSA ")}
""",
    "tail output": f"«line»\n«line»\n«last»\n{END.format('')}\n",
    "key.asc": f"{BEGIN.format('PGP ')[:-5]} BLOCK-----\nVersion: 2\n\n«line»\n«line»\n",
    "service-account.json": f'{{"private_key": "{BEGIN.format("")}\\n«line»\\n«line»\\n"}}',
    ".netrc": "machine api.example.com login ann password «human»\n",
    "wp-config.php": """\
define( 'DB_USER', 'wordpress' );
define( 'DB_PASSWORD', '«password»' );
define( 'AUTH_KEY',         '«symbols»' );
define( 'NONCE_SALT',       '«symbols»' );
$cfg['dbpasswd'] = '«human»';
'password' => env('MAIL_PASSWORD'),
""",
    "rclone.conf": """\
[nas]
type = smb
user = backup
pass = «token»
[vault]
password = op://Automation/crypt/password
password2 = «token»
[drive]
token = {"access_token":"«token»","token_type":"Bearer","refresh_token":"«base64»"}
""",
    "terraform.tfvars": """\
region            = "eu-central-1"
hcloud_token      = "«token»"
db_admin_password = "«symbols»"
ssh_key_name      = "deploy-2025"
master_password   = var.master_password
variable "grafana_password" {
  default = "«human»"
}
""",
    "inventory.ini": """\
[web]
web1 ansible_host=10.0.0.5 ansible_user=ops ansible_ssh_pass=«human»
[all:vars]
ansible_become_password=«password»
ansible_ssh_private_key_file=~/.ssh/id_rsa
vault_password="{{ lookup('env', 'VAULT') }}"
""",
    "application.yml": """\
spring:
  mail:
    username: robot@example.com
    password: «word»
    properties.mail.smtp.auth: true
  security.oauth2.client:
    client-secret: «uuid»
    token-endpoint: /oauth2/token
  ssl:
    key-store-password: '«human»'
    key-store-type: PKCS12
jwt:
  signingKey: «hex»
  refreshTokenValidity: 604800000
""",
    "appsettings.json": """\
{
  "AppSettings": {
    "TokenSecret": "«base64»",
    "TokenExpiresMinutes": 15,
    "SecurityKey": "«token»"
  },
  "Redis": "cache.example.net:6380,password=«base64»,ssl=True",
  "Bus": "Endpoint=sb://bus.example.net/;SharedAccessKeyName=Root;SharedAccessKey=«base64»",
  "SmtpPass": "«human»"
}
""",
    "alertmanager.yml": """\
global:
  smtp_auth_username: alerts
  smtp_auth_password: «password»
receivers:
  - pagerduty_configs:
      - routing_key: «hex»
      - service_key: «hex»
    http_config:
      authorization:
        credentials: «token»
      bearer_token_file: /var/run/token
""",
    ".env.production": """\
APP_KEY=base64:«base64»
MAIL_PASSWORD="«word» «human»"
CODECOV_TOKEN=«uuid»
TWITTER_CONSUMER_KEY=«token»
SENTRY_DSN=https://«hex»@errors.example.com/42
MONGO_URI=mongodb+srv://app:«human»@cluster0.example.net/db?retryWrites=true
MYSQL_DSN=app:«human»@tcp(db:3306)/app
NEXTAUTH_SECRET=«base64»
ADMIN_PIN=«human»
SESSION_LIFETIME=120
""",
    "Dockerfile": """\
FROM python:3.13-slim
ARG NPM_TOKEN=«uuid»
ENV MYSQL_PWD «human»
ENV APP_SECRET=«hex» PORT=8000
RUN echo 'root:«human»' | chpasswd
RUN --mount=type=secret,id=pip pip install -r requirements.txt
""",
    "build.gradle": """\
signingConfigs {
    release {
        storePassword "«human»"
        keyAlias "upload"
        keyPassword '«word»'
    }
}
""",
    "main.go": """\
const slackToken = "«token»"
cfg := Config{User: "app", Password: "«password»"}
req.Header.Set("X-Auth-Token", "«hex»")
req.SetBasicAuth("admin", "«human»")
token, err := jwt.Parse(raw, keyFunc)
Password string `json:"password"`
""",
    "wg0.conf": "[Interface]\nPrivateKey = «base64»\n[Peer]\nPresharedKey = «base64»\nEndpoint = vpn:51820\n",
    "init.sql": """\
CREATE ROLE app WITH LOGIN PASSWORD '«human»';
CREATE USER 'shop'@'%' IDENTIFIED BY '«password»';
CREATE TABLE users (id serial PRIMARY KEY, password varchar(255) NOT NULL);
""",
    "ci.log": """\
+ export DEPLOY_TOKEN=«token»
+ helm upgrade app . --set postgresql.auth.password=«human» --set image.tag=1.4
+ az login --service-principal -u app -p «password»
> x-amz-security-token: «line»
< set-cookie: _session=«hex»; Path=/; HttpOnly
time=12:00 level=debug msg="connecting" dsn="host=db user=app password=«human» sslmode=disable"
Settings(debug=False, api_key='«token»', timeout=30)
Generated admin password: «token»
FAILED tests/test_auth.py::test_password_reset - AssertionError: token mismatch
""",
    "values.diff": f"""\
@@ -3,8 +3,12 @@ grafana:
-  adminPassword: «human»
+  adminPassword: "«symbols»"
   existingSecret: grafana-admin
+  tls.key: |
+    {BEGIN.format("EC ")}
+    «line»
+    «line»
+    «last»
+    {END.format("EC ")}
""",
    "NOTES.md": """\
Staging login: ann / «human»
- **Password:** `«password»`
The API key is «token».
| service | password |
| grafana | «human» |
Rotate the token every 90 days.
""",
    ".env.local": """\
# Payments
PADDLE_VENDOR_AUTH_CODE=«hex»
WEBHOOK_SIGNING_SECRET="«base64»"
ALGOLIA_ADMIN_KEY=«hex»
MINIO_ROOT_PASSWORD=«symbols»
BROKER_URL=amqps://worker:«password»@mq.example.com:5671/prod
CLOUDINARY_URL=cloudinary://123456789012345:«token»@demo
NEO4J_AUTH=neo4j/«human»
ELASTIC_PASSWORD = «human»
BASIC_AUTH_USERS=ann:«human»
API_KEY_OPENAI=«token»
DB_PASSWORD_READONLY=«human»
PASSWORD_MIN_LENGTH=12
NEXT_PUBLIC_AUTH_PROVIDER=keycloak
""",
    "config.js": """\
module.exports = {
  session: { secret: '«symbols»', resave: false },
  mail: { auth: { user: 'robot', pass: '«human»' } },
  jwtSecret: process.env.JWT_SECRET || '«token»',
  apiToken: `«hex»`,
  getToken: () => localStorage.getItem('token'),
};
""",
}
# These hold a password that has no telling name beside it, which no rule finds.
WITH_UNNAMED_PASSWORDS = {".env.local", ".env.production", "Dockerfile", "main.go", "NOTES.md"}

WRAPPINGS = {
    "plain": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "in JSON": lambda text: json.dumps({"stdout": text, "exit_code": 0}),
    "in JSON, twice": lambda text: json.dumps({"result": json.dumps({"stdout": text})}),
    "in JSON cut short": lambda text: json.dumps({"content": text})[:-2],
    "in a repr": lambda text: repr({"stdout": text}),
}


class Sample(NamedTuple):
    text: str
    secrets: list[str]
    harmless_lines: list[str]


def sample(template, seed):
    rng, secrets = random.Random(f"{seed}{template}"), []

    def invent(mark):
        secrets.append(KINDS[mark[1]](rng))
        return secrets[-1]

    harmless = [line for line in template.splitlines() if line.strip() and "«" not in line]
    return Sample(re.sub("«(\\w+)»", invent, template), secrets, harmless)


def survives(secret, clean):
    """Whether any six characters of it in a row are left."""
    return any(secret[at : at + 6] in clean for at in range(len(secret) - 5))
