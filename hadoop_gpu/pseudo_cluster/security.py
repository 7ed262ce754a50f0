"""Closes a cluster with Kerberos. Its daemons and its owner log in from one keytab in its private folder."""

import os
import re
import secrets

from hadoop_gpu.pseudo_cluster.layout import KDC, ClusterLayout
from hadoop_gpu.storage.configuration import login_name
from hadoop_gpu.storage.local import replace_file

REALM = "HADOOP-GPU.LOCALHOST"
TICKET_SECONDS = "kdc.ticket.seconds"
_FOLDER = "kerberos"
# What each daemon calls the settings for its principal and its keytab.
LOGINS = {
    "dfs.namenode.kerberos.principal": "dfs.namenode.keytab.file",
    "dfs.datanode.kerberos.principal": "dfs.datanode.keytab.file",
    "yarn.resourcemanager.principal": "yarn.resourcemanager.keytab",
    "yarn.nodemanager.principal": "yarn.nodemanager.keytab",
    "mapreduce.jobhistory.principal": "mapreduce.jobhistory.keytab",
}
WEB_LOGINS = {
    "hadoop.http.authentication.kerberos.principal": "hadoop.http.authentication.kerberos.keytab",
    "dfs.web.authentication.kerberos.principal": "dfs.web.authentication.kerberos.keytab",
}
# With none named, Java would log in with the user's own tickets, and MIT's library would write among them.
_TICKET_CACHE = "MEMORY:hadoop_gpu"


def owner() -> str:
    """The account's name, without the characters that a principal cannot have."""
    return re.sub(r"[^\w.-]", "_", login_name(), flags=re.ASCII)


def write_secrets(plan: ClusterLayout) -> None:
    os.chmod(plan.folder, 0o700)
    os.makedirs(plan.path(_FOLDER), mode=0o700, exist_ok=True)
    for name in ("kdc.secret", "cookies.secret", "pages.key"):
        if not os.path.exists(path := plan.path(_FOLDER, name)):
            replace_file(path, secrets.token_hex(24).encode())
    replace_file(
        plan.path(_FOLDER, "krb5.conf"), krb5_conf(f"127.0.0.1:{plan.ports(KDC)['tickets']}").encode()
    )


def krb5_conf(kdc_address: str) -> str:
    return f"""\
[libdefaults]
  default_realm = {REALM}
  dns_canonicalize_hostname = false
  dns_lookup_kdc = false
  dns_lookup_realm = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  {REALM} = {{
    kdc = {kdc_address}
  }}
"""


def kdc_arguments(plan: ClusterLayout) -> list[str]:
    return [
        *(plan.path(_FOLDER, "kdc.secret"), REALM, plan.bind_host, str(plan.ports(KDC)["tickets"])),
        plan.settings.get(TICKET_SECONDS, "86400"),
        *(f"{owner()}/localhost", plan.path(_FOLDER, "owner.keytab")),
        *("HTTP/localhost", plan.path(_FOLDER, "web.keytab")),
    ]


def page_key(plan: ClusterLayout) -> str:
    with open(plan.path(_FOLDER, "pages.key")) as file:
        return file.read()


def client_variables(plan: ClusterLayout) -> dict[str, str]:
    """MIT's library and Hadoop get and renew tickets from the keytab, and leave the user's own tickets alone."""
    return {
        "KRB5_CONFIG": plan.path(_FOLDER, "krb5.conf"),
        "KRB5_CLIENT_KTNAME": f"FILE:{plan.path(_FOLDER, 'owner.keytab')}",
        "KRB5CCNAME": _TICKET_CACHE,
        # These are for a JVM that libhdfs starts, as in pydoop, which reads no hadoop-env.sh.
        "KRB5PRINCIPAL": f"{owner()}/localhost@{REALM}",
        "KRB5KEYTAB": plan.path(_FOLDER, "owner.keytab"),
        "LIBHDFS_OPTS": _java_option(plan),
    }


def hadoop_env(plan: ClusterLayout) -> str:
    """The same for Hadoop's scripts. The folder's path and the owner's name have no character that needs quoting."""
    variables = client_variables(plan)
    return f"""\
HADOOP_OPTS="$HADOOP_OPTS {_java_option(plan)}"
# A task has its job's tokens instead.
if [[ -z $HADOOP_TOKEN_FILE_LOCATION ]]; then
  export KRB5PRINCIPAL={variables["KRB5PRINCIPAL"]} KRB5KEYTAB={variables["KRB5KEYTAB"]}
  export KRB5CCNAME={_TICKET_CACHE}
fi
"""


def settings(plan: ClusterLayout) -> dict[str, str]:
    found = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
        "hadoop.http.authentication.type": "hadoop_gpu.cluster.KeyOrKerberos",
        "hadoop.http.authentication.key.file": plan.path(_FOLDER, "pages.key"),
        "hadoop.http.authentication.signature.secret.file": plan.path(_FOLDER, "cookies.secret"),
        # Every JVM in a container must be able to name the realm, such as the one that stores a failed task's report.
        "yarn.nodemanager.admin-env.JAVA_TOOL_OPTIONS": _java_option(plan),
        "yarn.nodemanager.admin-env.KRB5CCNAME": _TICKET_CACHE,
        "dfs.block.access.token.enable": "true",
        "dfs.data.transfer.protection": "authentication",
        # Otherwise a DataNode wants root's ports or a certificate. Its port for blocks proves itself through SASL.
        "ignore.secure.ports.for.testing": "true",
        # An application master's page listens on every interface. It then answers only the ResourceManager's proxy.
        "yarn.resourcemanager.application-https.policy": "LENIENT",
        "yarn.app.mapreduce.am.webapp.https.enabled": "true",
        "yarn.app.mapreduce.am.webapp.https.client.auth": "true",
    }
    for logins, name, keytab in ((LOGINS, owner(), "owner.keytab"), (WEB_LOGINS, "HTTP", "web.keytab")):
        found |= dict.fromkeys(logins, f"{name}/localhost@{REALM}")
        found |= dict.fromkeys(logins.values(), plan.path(_FOLDER, keytab))
    return found


def _java_option(plan: ClusterLayout) -> str:
    return f"-Djava.security.krb5.conf={plan.path(_FOLDER, 'krb5.conf')}"
