"""The part of the model-labelled set that was written after the rules were settled, and measures them.

Do not tune the rules on these files: move a file to `secret_files.TUNING` first, and write a new one here.
"""

from tests.records.secret_files import BEGIN, END

HELD_OUT = {
    "database.yml": """\
production:
  adapter: postgresql
  password: «symbols»
  replica_password: <%= ENV["REPLICA_PASSWORD"] %>
  url: mysql2://rails:«password»@db.internal/shop
smtp:
  :user_name: postmaster
  :password: "«human»"
secret_key_base: «hex»
""",
    "grafana.ini": """\
[security]
admin_user = admin
admin_password = «word»
secret_key = «token»
cookie_secure = true
[smtp]
;password = «human»
[auth.github]
client_secret = «hex»
token_url = https://git.example.com/login/oauth/access_token
""",
    "kubeconfig": """\
users:
- name: ci
  user:
    token: «jwt»
- name: admin
  user:
    username: admin
    password: «token»
    client-key: /home/ann/.minikube/client.key
""",
    "mcp.json": """\
{"mcpServers": {
  "crm": {"command": "crm-mcp", "args": ["--api-key", "«token»", "--verbose"]},
  "db": {"args": ["postgresql://reader:«human»@localhost/sales"]},
  "wiki": {"env": {"CONFLUENCE_API_TOKEN": "«base64»", "CONFLUENCE_USER": "ann"}},
  "search": {"headers": {"Authorization": "Bearer «uuid»", "X-Subscription-Token": "«token»"}}
}}
""",
    "context.xml": """\
<Resource name="jdbc/shop" auth="Container" username="shop" password="«human»" maxTotal="20"/>
<Connector port="8443" keystoreFile="conf/tls.jks" keystorePass="«word»"/>
<string name="maps_api_key">«token»</string>
<key>ClientSecret</key>
<string>«hex»</string>
<passphrase>«password»</passphrase>
""",
    "kafka.properties": """\
sasl.mechanism=PLAIN
sasl.jaas.config=PlainLoginModule required username="svc" password="«base64»";
ssl.truststore.password=«word»
basic.auth.user.info=SVCKEY:«token»
key.serializer=org.apache.kafka.common.serialization.StringSerializer
sonar.login=«hex»
""",
    "setup.ps1": """\
$env:AZURE_DEVOPS_EXT_PAT = "«token»"
$adminPassword = "«password»"
$secure = ConvertTo-SecureString "«human»" -AsPlainText -Force
set SA_PASSWORD=«human»
$credential = Get-Credential
""",
    "worker.log": """\
2026-03-01 ERROR connect failed: redis://:«password»@cache:6379/0
2026-03-01 DEBUG POST /oauth/token grant_type=password&username=ann&password=«human»&scope=all
2026-03-01 DEBUG reply b'{"access_token":"«token»","expires_in":3600}'
2026-03-01 INFO  fetching https://files.example.net/a.csv?sv=2024&sp=r&sig=«token»
2026-03-01 INFO  environ({'HOME': '/root', 'DATADOG_API_KEY': '«hex»'})
Using generated security password: «uuid»
PRIVATE-TOKEN: «token»
2026-03-01 WARN  token bucket empty, key=rate:user:42
""",
    "rotate.diff": f"""\
--- a/deploy/secrets.yaml
+++ b/deploy/secrets.yaml
 stringData:
-  rabbitmq-password: «human»
+  rabbitmq-password: «password»
-  erlang-cookie: «token»
+  deploy_key: "{BEGIN.format("OPENSSH ")}\\n«line»\\n«last»\\n{END.format("OPENSSH ")}"
+  aws: «aws»
   passwordPolicy: strict
""",
    "haproxy.cfg": """\
listen stats
    stats auth admin:«human»
userlist ops
    user ann insecure-password «password»
backend api
    http-request set-header X-Api-Key «token»
""",
    "gitlab.rb": """\
external_url 'https://git.example.com'
gitlab_rails['smtp_password'] = "«symbols»"
gitlab_rails['initial_shared_runners_registration_token'] = "«token»"
gitlab_rails['ldap_servers'] = { 'bind_dn' => 'cn=git', 'password' => '«human»' }
postgresql['sql_user_password'] = '«hex»'
registry['http_secret'] = '«base64»'
gitlab_rails['password_authentication_enabled'] = false
""",
    "app.service": """\
[Service]
Environment="RESTIC_PASSWORD=«password»" "B2_ACCOUNT_KEY=«token»"
Environment=HEALTHCHECK=https://ping.example.com/«uuid»
Environment=TG_BOT=«token»
EnvironmentFile=/etc/app/secrets.env
ExecStart=/usr/bin/app --db-pass=«human» --cookie-secret «base64» --port 80
""",
}
