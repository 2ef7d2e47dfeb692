/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Handshakes that must be refused. The test plays the other end on a bare
 * socket, and each case is beside a sound handshake that differs in one thing.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "shm/rig.h"
#include "shm/shm.h"

#define OTHER_USER 4321
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
#define DOORBELL_SIZE sizeof(struct rs_shm_doorbell)
#define RINGS_SIZE sizeof(struct rs_shm_rings)

/* The latest message from home, and the descriptors that it brought. */
static struct rs_shm_cm_message got;
static size_t got_fds;
static int line;

/* Only for this thread, so that home stays the test's own user's. */
static void become(uid_t user)
{
	if (syscall(SYS_setresuid, -1, user, -1))
		runner_omit("root", "it changes its user");
}

/* The peer is only a name, at which the test plays. */
static void open_stage(void)
{
	need_no_device();
	open_home();
	peer = rig_open();
	bed_close(peer);
}

static union rs_addr name_of(const struct bed_node *node)
{
	union rs_addr name;

	BED_MUST(rs_addr_set(&name, &node->name, sizeof(node->name)));
	return name;
}

/*
 * Returns an error, such as -ECONNRESET for a hang-up, or the
 * message's type.
 */
static int hear(void)
{
	int fds[RS_SHM_MAX_FDS], err;

	BED_UNTIL((err = rs_shm_cm_receive(line, &got, fds)) != -EAGAIN);
	got_fds = 0;
	for (size_t i = 0; i < RS_SHM_MAX_FDS; i++) {
		got_fds += fds[i] >= 0;
		rs_shm_socket_close(fds[i]);
	}
	return err ? err : got.type;
}

static struct rs_shm_cm_message compose(enum rs_shm_cm_type type)
{
	struct rs_shm_cm_message message;

	rs_shm_cm_compose(&message, type, RS_NO_DATA);
	message.from = name_of(peer);
	message.to = name_of(home);
	return message;
}

/* It closes the descriptors. Home may have hung up already. */
static void say(struct rs_shm_cm_message message, const int *fds, size_t count)
{
	int err = rs_shm_socket_send(line, &message, sizeof(message), fds,
				     count);

	cr_assert(!err || err == -ECONNRESET, "%s", strerror(-err));
	while (count--)
		close(fds[count]);
}

static int memory(size_t size, int seals)
{
	int fd = memfd_create("stranger", MFD_ALLOW_SEALING);

	SYS(ftruncate(fd, (off_t)size));
	SYS(fcntl(fd, F_ADD_SEALS, seals));
	return fd;
}

/* The test calls */

/* The name is home's user's, whoever calls. */
static void call_home_as(uid_t user)
{
	const union rs_addr name = name_of(home);
	const uid_t self = geteuid();
	struct sockaddr_un path = { .sun_family = AF_UNIX };
	int len = snprintf(path.sun_path + 1, sizeof(path.sun_path) - 1,
			   "rdmastor/%u/%s/%s", self, RS_SHM_RDM_SPACE,
			   rs_addr_format(&name).text);

	line = rs_shm_socket_create();
	become(user);
	SYS(connect(line, (struct sockaddr *)&path,
		    (socklen_t)(offsetof(struct sockaddr_un, sun_path[1]) +
				(size_t)len)));
	become(self);
}

static void get_a_rep(void)
{
	call_home_as(geteuid());
	say(compose(RS_SHM_REQ), NULL, 0);
	cr_assert_eq(hear(), RS_SHM_REP);
	cr_assert_eq(got_fds, 2);
}

SHM_TEST(strangers, another_user_cannot_attach, 1)
{
	open_stage();
	call_home_as(OTHER_USER);
	say(compose(RS_SHM_REQ), NULL, 0);
	cr_assert_eq(hear(), -ECONNRESET);
	cr_assert_eq(got_fds, 0);
	get_a_rep();
	check_bystander();
}

SHM_TEST(strangers, a_caller_of_another_version_is_told_ours, 1)
{
	open_stage();
	for (int i = 0; i < 2; i++) {
		struct rs_shm_cm_message req = compose(RS_SHM_REQ);

		(*(i ? &req.shm_version : &req.wire_version))++;
		call_home_as(geteuid());
		say(req, NULL, 0);
		cr_assert_eq(hear(), RS_SHM_REJ);
		cr_assert(got.reason == RS_REJECT_VERSION && !got_fds);
		cr_assert_eq(hear(), -ECONNRESET);
	}
	get_a_rep();
	check_bystander();
}

SHM_TEST(strangers, a_callers_doorbell_must_be_sealed_and_whole, 1)
{
	const int bad[] = { memory(DOORBELL_SIZE, 0), memory(0, SEALS) };

	open_stage();
	for (size_t i = 0; i < BED_COUNT(bad); i++) {
		get_a_rep();
		bed_capture_stderr();
		say(compose(RS_SHM_RTU), &bad[i], 1);
		BED_UNTIL(rs_shm_socket_is_hung_up(line));
		cr_assert(strstr(bed_captured_stderr(), "not sealed"));
		cr_assert_eq(stats_of(home).connections, 1);
	}
	get_a_rep();
	say(compose(RS_SHM_RTU), &(int){ memory(DOORBELL_SIZE, SEALS) }, 1);
	BED_UNTIL(stats_of(home).connections == 2);
	check_bystander();
}

SHM_TEST(strangers, callers_that_say_nothing_hold_up_nobody, 1)
{
	open_stage();
	for (int i = 0; i < 50; i++)
		call_home_as(geteuid());
	connect_peer(NULL);
	check_peer();
}

/* The test listens */

/* Has home send to the peer's name, and takes its call. */
static struct bed_op *be_called_as(uid_t user)
{
	const int listener = rs_shm_socket_create();
	union rs_addr name = name_of(peer);
	const uid_t self = geteuid();
	struct bed_op *send;

	BED_MUST(rs_shm_socket_bind(listener, RS_SHM_RDM_SPACE, &name));
	become(user);
	SYS(listen(listener, 8));
	become(self);
	bed_capture_stderr();
	send = bed_send(home, peer, 8, 1, 1);
	BED_UNTIL((line = rs_shm_socket_accept(listener)) >= 0);
	/* Home may call twice before it gives up. */
	if (user != self)
		bed_result(send);
	rs_shm_socket_close(listener);
	return send;
}

static void expect_failure(struct bed_op *send, int expected, const char *words)
{
	const int err = bed_result(send);
	const char *log = bed_captured_stderr();

	cr_assert_eq(err, expected, "%s", fi_strerror(err));
	cr_assert(strstr(log, words), "the log has only: %s", log);
	cr_assert_eq(hear(), -ECONNRESET);
	cr_assert_eq(got_fds, 0);
}

static struct bed_op *reply_with(struct rs_shm_cm_message rep, int doorbell,
				 int rings)
{
	struct bed_op *send = be_called_as(geteuid());

	cr_assert_eq(hear(), RS_SHM_REQ);
	say(rep, (int[]){ doorbell, rings }, 2);
	return send;
}

static struct bed_op *reply_with_sound_memory(struct rs_shm_cm_message rep)
{
	return reply_with(rep, memory(DOORBELL_SIZE, SEALS),
			  memory(RINGS_SIZE, SEALS));
}

static void expect_a_sound_reply_to_pass(void)
{
	struct bed_op *send = reply_with_sound_memory(compose(RS_SHM_REP));

	bed_captured_stderr();
	cr_assert_eq(hear(), RS_SHM_RTU);
	bed_wait(send);
	check_bystander();
}

SHM_TEST(strangers, another_user_cannot_pose_as_a_listener, 1)
{
	open_stage();
	expect_failure(be_called_as(OTHER_USER), FI_EACCES, "another user");
	expect_a_sound_reply_to_pass();
}

SHM_TEST(strangers, a_listener_of_another_version_is_refused_by_name, 1)
{
	open_stage();
	for (int i = 0; i < 2; i++) {
		struct rs_shm_cm_message rep = compose(RS_SHM_REP);

		(*(i ? &rep.shm_version : &rep.wire_version))++;
		expect_failure(reply_with_sound_memory(rep), EPROTONOSUPPORT,
			       "same rdmastor release");
	}
	expect_a_sound_reply_to_pass();
}

SHM_TEST(strangers, a_listeners_memory_must_be_sealed_and_whole, 1)
{
	const int bad[][2] = {
		{ memory(DOORBELL_SIZE, 0), memory(RINGS_SIZE, SEALS) },
		{ memory(0, SEALS), memory(RINGS_SIZE, SEALS) },
		{ memory(DOORBELL_SIZE, SEALS),
		  memory(RINGS_SIZE, SEALS & ~F_SEAL_SHRINK) },
		{ memory(DOORBELL_SIZE, SEALS), memory(PAGE, SEALS) },
		{ memory(DOORBELL_SIZE, SEALS), open("/dev/zero", O_RDWR) },
	};

	open_stage();
	for (size_t i = 0; i < BED_COUNT(bad); i++)
		expect_failure(reply_with(compose(RS_SHM_REP), bad[i][0],
					  bad[i][1]),
			       EPROTO, "not sealed");
	expect_a_sound_reply_to_pass();
}
