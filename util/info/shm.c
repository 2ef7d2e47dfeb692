/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Tries shared memory between two child processes. They are siblings, as ranks
 * are: Yama lets a process read itself and its children, so a trial with fewer
 * would allow what a job is refused.
 */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_cm.h>

#include "checks.h"
#include "endpoint.h"
#include "report.h"

#define SMALL 8
#define LARGE (4 * RS_MIB)

enum role {
	SENDER,
	RECEIVER,
	ROLES
};

/* A child fills in its own, in memory that it shares with the parent. */
struct outcome {
	bool has_endpoint;
	bool used_shm;
	/* Of process_vm_readv() on the other child, and of the trial. */
	int read_err, err;
	char log[LOG_SIZE];
};

struct greeting {
	pid_t pid;
	union rs_addr name;
};

/* After a fork, @probe has the same address in both. */
static int try_to_read(pid_t pid)
{
	static char probe;
	char copy;
	const struct iovec to = { &copy, 1 }, from = { &probe, 1 };

	return process_vm_readv(pid, &to, 1, &from, 1, 0) < 0 ? rs_errno() : 0;
}

/* Each side waits here until the other has come as far. */
static int trade(int socket, const struct greeting *ours,
		 struct greeting *theirs)
{
	if (send(socket, ours, sizeof(*ours), MSG_NOSIGNAL) != sizeof(*ours) ||
	    recv(socket, theirs, sizeof(*theirs), MSG_WAITALL) !=
		    sizeof(*theirs))
		return -EPIPE;
	return 0;
}

static int converse(struct endpoint *endpoint, enum role role, int socket,
		    struct outcome *outcome)
{
	struct greeting ours = { .pid = getpid() }, theirs;
	const union rs_addr *to = role == SENDER ? &theirs.name : NULL;
	size_t size = sizeof(ours.name);
	struct rs_worker *worker = endpoint_worker(endpoint);
	int err = fi_getname(&endpoint->ep->fid, &ours.name, &size) ?:
			  trade(socket, &ours, &theirs);

	if (err)
		return err;
	outcome->read_err = try_to_read(theirs.pid);
	err = endpoint_transfer(endpoint, to, !to, SMALL) ?:
		      endpoint_transfer(endpoint, to, !to, LARGE);
	if (err)
		return err;
	rs_lock(&worker->lock);
	outcome->used_shm = worker->stats.shm_frames_sent;
	rs_unlock(&worker->lock);
	return trade(socket, &ours, &theirs);
}

static _Noreturn void run_child(struct fi_info *offer, enum role role,
				const int sockets[ROLES],
				struct outcome *outcome)
{
	struct endpoint endpoint;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	close(sockets[!role]);
	outcome->err = endpoint_open(&endpoint, offer, true);
	outcome->has_endpoint = !outcome->err;
	if (!outcome->err)
		outcome->err = converse(&endpoint, role, sockets[role],
					outcome);
	take_log(outcome->log);
	endpoint_close(&endpoint);
	_exit(!!outcome->err);
}

/* Returns the signal that ended a child, or zero, or a negative error. */
static int run_children(struct fi_info *offer, struct outcome *outcomes)
{
	int sockets[ROLES], result = 0;
	pid_t pids[ROLES];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets))
		return rs_errno();
	/* If it is inherited as ignored, there is no status to wait for. */
	signal(SIGCHLD, SIG_DFL);
	for (enum role role = SENDER; role < ROLES; role++) {
		pids[role] = fork();
		if (!pids[role])
			run_child(offer, role, sockets, &outcomes[role]);
		if (pids[role] < 0)
			result = rs_errno();
	}
	close(sockets[SENDER]);
	close(sockets[RECEIVER]);
	for (enum role role = SENDER; role < ROLES; role++) {
		int status;

		if (pids[role] > 0 && waitpid(pids[role], &status, 0) > 0 &&
		    WIFSIGNALED(status))
			result = WTERMSIG(status);
	}
	return result;
}

/* Zero also if the kernel has no Yama. */
static int ptrace_scope(void)
{
	FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	int digit = file ? getc(file) : EOF;

	if (file)
		fclose(file);
	return digit > '0' ? digit - '0' : 0;
}

static void show_reading(int err)
{
	if (!err) {
		finding(GOOD,
			"process_vm_readv is allowed, so a large message is copied once");
		return;
	}
	finding(NOTE,
		"process_vm_readv is refused (%s), so a large message is copied twice, through a ring",
		strerror(-err));
	if (ptrace_scope())
		advice("Yama's kernel.yama.ptrace_scope is %d; 0 allows the call, but also lets each user's processes debug one another",
		       ptrace_scope());
	if (prctl(PR_GET_SECCOMP) > 0)
		advice("this process has a seccomp filter, as in a container, whose profile must allow the call");
}

static void show_outcomes(struct outcome *outcomes, bool has_device)
{
	/* -EPIPE is only the echo of the other's failure. */
	struct outcome *failed = &outcomes[!outcomes[SENDER].err ||
					   outcomes[SENDER].err == -EPIPE];

	if (failed->err && has_device && !failed->has_endpoint) {
		finding(NOTE,
			"it is on, but could not be tried without an endpoint");
	} else if (failed->err) {
		finding(FAULT, "one process cannot send to another: %s",
			fi_strerror(-failed->err));
		advice_from_lines(failed->log);
		if (has_device)
			advice("FI_RDMASTOR_SHM=0 has them use the device instead");
	} else if (!outcomes[SENDER].used_shm) {
		finding(WARNING,
			"it is on, but two processes used the device instead");
		advice_from_lines(outcomes[SENDER].log);
		advice_from_lines(outcomes[RECEIVER].log);
	} else {
		finding(GOOD,
			"it is on, and carried a small and a large message intact between two processes");
		show_reading(outcomes[RECEIVER].read_err);
	}
}

static void try_shm(struct fi_info *offer)
{
	struct outcome *outcomes = mmap(NULL, ROLES * sizeof(*outcomes),
					PROT_READ | PROT_WRITE,
					MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int result = outcomes == MAP_FAILED ? rs_errno() :
					      run_children(offer, outcomes);

	if (result < 0)
		finding(WARNING,
			"it is on, but two processes cannot be started to try it: %s",
			strerror(-result));
	else if (result)
		finding(FAULT, "a process that tried it was killed: %s",
			strsignal(result));
	else
		show_outcomes(outcomes, strcmp(offer->domain_attr->name,
					       RS_SHM_DOMAIN) != 0);
	if (result == SIGSYS)
		advice("have the seccomp filter allow process_vm_readv, or refuse it with an error");
	if (outcomes != MAP_FAILED)
		munmap(outcomes, ROLES * sizeof(*outcomes));
}

void check_shm(const struct rs_options *options)
{
	struct fi_info *offers;

	heading("Shared memory");
	if (!options->shm) {
		finding(NOTE,
			"FI_RDMASTOR_SHM=0 turns it off, so the processes of this node need a device to talk");
		return;
	}
	offers = endpoint_offers();
	forget_log();
	if (offers)
		try_shm(offers);
	else
		finding(NOTE,
			"it is on, but could not be tried without an endpoint");
	fi_freeinfo(offers);
}
