//! The `Slurm` transport, with a real cluster of two nodes that have one CPU each.

use nix::sys::signal::Signal;

use super::namespace_fixture::NamespaceFixture;
use super::{LONG_RUNNING_GATE, create_transport_repo, have_gate_processes_exited, read_gate_log};
use crate::support::{Repo, wait_until};

const CLUSTER_SCRIPT: &str = r#"
# Slurm resolves names only if some address is not loopback. This interface has no route out.
ip link add spare type veth peer other
ip address add 192.0.2.1/32 dev spare
ip link set spare up
mkdir -m 755 /run/munge
mungekey --create --keyfile /run/munge/key
munged --foreground --force --key-file /run/munge/key --seed-file /run/munge/seed &
until [ -S /run/munge/munge.socket.2 ]; do kill -0 $!; sleep 0.02; done
cat > "$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=/run/slurm-state
SlurmctldPidFile=/run/slurmctld.pid
SlurmdSpoolDir=/run/slurm-%n
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
KillWait=2
SchedulerParameters=sched_interval=1
NodeName=left NodeHostname=localhost NodeAddr=127.0.0.1 Port=7001 CPUs=1
NodeName=right NodeHostname=localhost NodeAddr=127.0.0.1 Port=7002 CPUs=1
PartitionName=ci Nodes=left,right
END
slurmctld -D &
for node in left right; do slurmd -D -N $node & done
until [ "$(sinfo --noheader --states idle --format %D)" = 2 ]; do kill -0 $!; sleep 0.1; done
"#;

fn start_cluster(gates: &str) -> (Repo, NamespaceFixture) {
    let mut repo = create_transport_repo("");
    let parent = repo.root.parent().unwrap().display().to_string();
    repo.write_file("gates.ron", format!(r#"(gates: {{ {gates} }}, env: {{ "PARENT": "{parent}" }}, hosts: {{ "cluster": Slurm(["--partition", "ci"]) }})"#));
    repo.set_env("SLURM_CONF", repo.get_sibling_path("slurm.conf")).set_env("UNNAMED", "x");
    let fixture = NamespaceFixture::start(&repo, CLUSTER_SCRIPT);
    (repo, fixture)
}

fn count_jobs(repo: &Repo, fixture: &NamespaceFixture, states: &str) -> usize {
    let squeue = repo.run_command(fixture.build_command(repo, "squeue").args([
        "--noheader",
        "--states",
        states,
    ]));
    squeue.assert_exit_code(0).stdout.lines().count()
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_suite_is_distributed_over_both_nodes() {
    // Each cell of `pair` exits only after both have started, so they must run concurrently.
    let (repo, fixture) = start_cluster(
        r#""pair": (matrix: { "N": Each(["1", "2"]) }, timeout: "2m", script: "echo $SLURMD_NODENAME | tee -a $PARENT/nodes
                    until [ $(wc -l < $PARENT/nodes) = 2 ]; do sleep 0.05; done; test -z \"$(printenv UNNAMED)\""),
           "build": (script: "echo $SLURM_JOB_ID > built"),
           "test": (needs: ["build"], script: "test $(cat built) = $SLURM_JOB_ID"),
           "broken": (after: ["pair"], run: "false")"#,
    );
    let run = fixture
        .spawn_with_report(&repo, "gate pair test broken --on cluster")
        .wait()
        .assert_exit_code(1);
    let run =
        run.assert_verdicts("pair[1]=passed pair[2]=passed build=passed test=passed broken=failed");
    let mut nodes = ["pair[1]", "pair[2]"].map(|cell| read_gate_log(&run, cell));
    nodes.sort();
    assert_eq!(nodes, ["left\n", "right\n"], "{}", run.get_output());
    assert_eq!(count_jobs(&repo, &fixture, "pending,running"), 0);
    println!("{}{nodes:?}", run.stdout);
}

/// Sends SIGINT while two jobs run and one is queued, and asserts that no job remains. With
/// `interrupts_twice`, `cleanup` hangs, and a second SIGINT aborts it.
fn assert_interrupt_leaves_no_job(interrupts_twice: bool) {
    let cleanup = if interrupts_twice {
        "echo > $PARENT/cleaned; sleep 600"
    } else {
        "echo > $PARENT/cleaned"
    };
    let gate_fields = LONG_RUNNING_GATE.replace("echo > $PARENT/cleaned", cleanup);
    let (repo, fixture) = start_cluster(&format!(
        r#""a": (on: "cluster", {gate_fields}), "wait": (script: "until [ -e ../started ]; do sleep 0.05; done"),
           "b": (on: "cluster", after: ["wait"], run: "sleep 600"), "c": (on: "cluster", after: ["wait"], run: "sleep 600")"#
    ));
    let run = fixture.spawn_with_report(&repo, "gate a wait b c");
    wait_until("the jobs", || {
        count_jobs(&repo, &fixture, "running") == 2 && count_jobs(&repo, &fixture, "pending") == 1
    });
    run.send_signal(Signal::SIGINT);
    repo.wait_for_line("../cleaned");
    if interrupts_twice {
        // Two signals in quick succession would be deduplicated as one interrupt.
        wait_until("the other jobs to exit", || {
            count_jobs(&repo, &fixture, "pending,running") == 1
        });
        run.send_signal(Signal::SIGINT);
    }
    run.wait()
        .assert_exit_code(130)
        .assert_verdicts("a=cancelled wait=passed b=cancelled c=cancelled");
    assert!(
        count_jobs(&repo, &fixture, "pending,running") == 0 && have_gate_processes_exited(&repo)
    );
    wait_until("the queue to empty", || {
        count_jobs(&repo, &fixture, "pending,running,completing") == 0
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn no_job_is_left_after_an_interrupt() {
    assert_interrupt_leaves_no_job(false);
}

#[test]
#[ignore = "needs Slurm and root"]
fn no_job_is_left_after_a_second_interrupt() {
    assert_interrupt_leaves_no_job(true);
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_job_that_the_cluster_cancels_is_an_error() {
    let (repo, fixture) = start_cluster(
        r#""a": (on: "cluster", script: "trap 'exit 0' TERM; echo $SLURM_JOB_ID > $PARENT/job; sleep 600 & wait")"#,
    );
    let run = fixture.spawn_with_report(&repo, "gate a");
    repo.run_command(fixture.build_command(&repo, "scancel").arg(repo.wait_for_line("../job")))
        .assert_exit_code(0);
    run.wait().assert_exit_code(1).assert_verdicts("a=error");
}
