/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A receiver whose sender lags takes the message with process_vm_readv(). That
 * call may be refused, knows no keys, and names its source by a number that can
 * pass to another process. A hook changes the sender just before the call.
 */
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "shm/rig.h"

/* More than a ring holds, and yet one call takes all of it. */
#define LEN (512 * KIB)
/* Far longer than a receiver waits for its sender. */
#define LAG_MSEC 30

static void (*_Atomic before_copy)(void);
/* Zeros, except in the peer while it sends. */
static char *message;
/* The last word that the call reads, which vouches for the rest. */
static uintptr_t cookie_addr;
static pid_t heir;

ssize_t __real_process_vm_readv(pid_t pid, const struct iovec *local,
				unsigned long local_count,
				const struct iovec *remote,
				unsigned long remote_count,
				unsigned long flags);

ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *local,
				unsigned long local_count,
				const struct iovec *remote,
				unsigned long remote_count, unsigned long flags)
{
	void (*hook)(void) = NULL;

	if (local->iov_len >= PAGE)
		hook = atomic_exchange(&before_copy, NULL);
	if (hook) {
		cookie_addr = (uintptr_t)remote[remote_count - 1].iov_base;
		hook();
	}
	return __real_process_vm_readv(pid, local, local_count, remote,
				       remote_count, flags);
}

static void offers(struct bed_node *self, struct bed_node *other)
{
	bed_fill(message, LEN, 1);
	BED_POST(fi_tsend(self->ep, message, LEN, NULL, bed_addr(self, other),
			  1, bed_op()));
}

static void open_all(void (*prepare)(void))
{
	if (world_refuses_cma())
		runner_omit("process_vm_readv()", "it is about that call");
	message = bed_pages(LEN / PAGE, MAP_PRIVATE);
	open_home();
	connect_peer(prepare);
}

static struct bed_op *receive_from_the_stopped_peer(void (*hook)(void))
{
	peer_run_and_stop(offers);
	bed_await_unexpected(home, 1);
	before_copy = hook;
	return bed_recv(home, LEN, 1);
}

static void receive_after(void (*hook)(void))
{
	const uint64_t reused = UINT64_MAX;
	struct bed_op *recv;

	open_all(NULL);
	recv = receive_from_the_stopped_peer(hook);
	cr_assert_neq(bed_result(recv), 0,
		      "a message was received after it had gone");
	cr_assert(!memmem(recv->buf, LEN, &reused, sizeof(reused)),
		  "the buffer holds what the sender wrote afterwards");
	cr_assert(!before_copy, "the message was not read from its sender");
	check_bystander();
}

static void closes_and_reuses(struct bed_node *self, struct bed_node *other)
{
	fi_close(&self->ep->fid);
	self->ep = NULL;
	memset(message, 0xff, LEN);
	signal_home();
}

static void let_the_sender_close(void)
{
	SYS(kill(peer_pid(), SIGCONT));
	peer_begin(closes_and_reuses);
	await_signal();
}

SHM_TEST(copies, a_sender_that_closes_gives_no_wrong_bytes, 1)
{
	receive_after(let_the_sender_close);
}

SHM_TEST(copies, a_sender_that_dies_gives_no_wrong_bytes, 1)
{
	receive_after(peer_kill);
}

/* The new process has the test's zeros where the message was. */
static void pass_the_senders_pid_on(void)
{
	pid_t pid = peer_pid();
	struct clone_args args = { .exit_signal = SIGCHLD,
				   .set_tid = (uintptr_t)&pid,
				   .set_tid_size = 1 };

	peer_kill();
	heir = (pid_t)syscall(SYS_clone3, &args, sizeof(args));
	if (heir < 0)
		runner_omit("the right to choose a PID", strerror(errno));
	if (heir) {
		await_signal();
		return;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* So that the call itself succeeds. The page may be there already. */
	(void)mmap((void *)(cookie_addr & ~(PAGE - 1)), PAGE, PROT_READ,
		   PRIVATE_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	signal_home();
	for (;;)
		pause();
}

SHM_TEST(copies, an_heir_to_the_senders_pid_gives_no_wrong_bytes, 1)
{
	receive_after(pass_the_senders_pid_on);
	SYS(kill(heir, SIGKILL));
	SYS(waitpid(heir, NULL, 0));
}

/* As when a process enters its sandbox after it has set up. */
SHM_TEST(copies, a_refusal_may_begin_on_a_connection_in_use, 1)
{
	struct bed_op *recv;

	open_all(NULL);
	bed_received(receive_from_the_stopped_peer(NULL), LEN, 1);
	cr_assert_eq(stats_of(home).shm_bytes_read, LEN);
	peer_continue();

	sandbox_refuse_cma();
	recv = receive_from_the_stopped_peer(NULL);
	bed_poll_for(LAG_MSEC);
	cr_assert_not(recv->done);
	peer_continue();
	bed_received(recv, LEN, 1);
	cr_assert_eq(stats_of(home).shm_bytes_read, LEN);
	cr_assert_eq(stats_of(home).connections, 2);
}

static void receives_through_the_ring(struct bed_node *self,
				      struct bed_node *other)
{
	struct bed_op *recv = bed_recv(self, LEN, 2);

	bed_poll_for(LAG_MSEC);
	signal_home();
	bed_received(recv, LEN, 2);
	cr_assert_eq(stats_of(self).shm_bytes_read, 0);
}

static void offers_and_lags(struct bed_node *self, struct bed_node *other)
{
	offers(self, other);
	rig_freeze(self);
}

static void catches_up(struct bed_node *self, struct bed_node *other)
{
	rig_thaw(self);
}

static void expect_only_home_to_read(void (*prepare)(void))
{
	struct bed_op *send;

	open_all(prepare);
	send = bed_send(home, peer, LEN, 2, 2);
	rig_freeze(home);
	peer_begin(receives_through_the_ring);
	await_signal();
	rig_thaw(home);
	peer_finish();
	bed_wait(send);

	peer_run(offers_and_lags);
	bed_received(bed_recv(home, LEN, 1), LEN, 1);
	cr_assert_eq(stats_of(home).shm_bytes_read, LEN);
	peer_run(catches_up);
	check_peer();
}

SHM_TEST(copies, each_end_falls_back_by_itself, 1)
{
	expect_only_home_to_read(sandbox_refuse_cma);
}

/* Its own child carries on as the peer, and is process 1 there. */
static void enter_a_pid_namespace(void)
{
	pid_t child;

	SYS(unshare(CLONE_NEWPID));
	child = fork();
	SYS(child);
	if (child)
		_exit(waitpid(child, NULL, 0) < 0);
	SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

SHM_TEST(copies, a_peer_may_be_in_another_pid_namespace, 1)
{
	sandbox_need("it makes a PID namespace");
	expect_only_home_to_read(enter_a_pid_namespace);
}
