"""The part of the model-labelled set that was written after the rules were settled, and measures them.

Do not tune the rules on these files: move a file to `secret_files.TUNING` first, and write a new one here.
"""

from tests.records.secret_files import BEGIN, END

HELD_OUT = {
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
}
