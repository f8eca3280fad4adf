"""The manifests, through kustomize and into a real API server. It has no node, so no pod runs."""

import pytest
import yaml
from programs import DEPLOY, free_address, program, running
from projects import attempt, run
from servers import eventually, laneway


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    store, peers, address = f"http://{free_address()}", f"http://{free_address()}", free_address()
    key = folder / "key.pem"
    run(program("openssl"), "genrsa", "-out", key, "2048")
    (folder / "tokens.csv").write_text("test,test,1,system:masters\n")
    etcd = [program("etcd"), f"--data-dir={folder}/etcd", f"--listen-peer-urls={peers}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    api = [
        program("kube-apiserver"),
        *[f"--etcd-servers={store}", f"--cert-dir={folder}"],
        f"--token-auth-file={folder}/tokens.csv",
        *["--bind-address=127.0.0.1", f"--secure-port={address.split(':')[1]}"],
        *["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"],
        *[f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"],
        *["--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24"],
    ]
    command = [program("kubectl"), "--kubeconfig=/dev/null", f"--cache-dir={folder}/cache"]
    command += [f"--server=https://{address}", "--token=test", "--insecure-skip-tls-verify"]
    with running(etcd, folder / "etcd.log"), running(api, folder / "api.log", "Serving securely"):
        eventually(lambda: attempt(*command, "get", "--raw=/readyz").returncode == 0)
        yield command


@pytest.mark.parametrize("variant", ["base", "monitored"])
def test_the_api_server_takes_it_under_the_restricted_policy(kubectl, variant, tmp_path):
    objects = list(yaml.safe_load_all(run(*kubectl, "kustomize", DEPLOY / "kubernetes" / variant)))
    by_kind = {each["kind"]: each for each in objects}
    # The definition of a PodMonitor comes with the Prometheus Operator.
    built_in = tmp_path / "objects.yaml"
    built_in.write_text(
        yaml.safe_dump_all(each for each in objects if each["kind"] != "PodMonitor")
    )
    # A pod template that breaks the namespace's policy is a warning.
    run(*kubectl, "apply", "--validate=strict", "--warnings-as-errors", "-f", built_in)

    deployment = by_kind["Deployment"]["spec"]
    assert ("replicas" in deployment) != ("HorizontalPodAutoscaler" in by_kind)
    services = [each["spec"] for each in objects if each["kind"] == "Service"]
    assert all(
        each["selector"] == deployment["template"]["metadata"]["labels"] for each in services
    )
    [container] = deployment["template"]["spec"]["containers"]
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    config = tmp_path / "laneway.yaml"
    config.write_text(by_kind["ConfigMap"]["data"]["laneway.yaml"])
    checked = yaml.safe_load(laneway("check", config).stdout)
    served = {f"0.0.0.0:{ports[each['ports'][0]['targetPort']]}" for each in services}
    assert served == {checked["listen"], checked["http"]}
