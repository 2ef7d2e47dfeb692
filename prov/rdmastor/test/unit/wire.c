/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What comes over the wire is checked, and a bad peer harms only itself. */
#include <criterion/criterion.h>
#include <criterion/redirect.h>

#include "conn/frame.h"
#include "conn/handshake.h"
#include "unit/cluster.h"

#define MESSAGES 8

static const size_t sizes[MESSAGES] = { 0, 100,	   40000, 70000,
					5, 300000, 17000, 60000 };

static void expect_logged(const char *words)
{
	FILE *log = cr_get_redirected_stderr();
	char line[512];

	fflush(stderr);
	while (fgets(line, sizeof(line), log))
		if (strstr(line, words))
			return;
	cr_assert_fail("the log lacks \"%s\"", words);
}

struct capture {
	unsigned char bytes[64];
	size_t len;
};

static void capture_frame(void *arg, struct ibv_qp *from, struct ibv_qp *to,
			  void *payload, size_t *len)
{
	struct capture *capture = arg;

	capture->len = *len;
	memcpy(capture->bytes, payload, rs_min(*len, sizeof(capture->bytes)));
}

Test(wire, a_frame_is_the_example_of_the_specification)
{
	static const unsigned char example[] = "\0\0\0\0\0\0\0\0"
					       "\1\1\5\0\5\0\0\0"
					       "\x34\x12\0\0\0\0\0\0"
					       "\0\0\0\0\0\0\0\0"
					       "hello\0\0\0";
	struct capture capture;
	struct host *a, *b;

	sim_start(1);
	a = host_open();
	b = host_open();
	sim_tap_sends(capture_frame, &capture);
	cr_assert(!host_send(a, b, "hello, world", 5, 0x1234, 0, NULL));
	cr_assert(!host_await(a, b).err);
	cr_assert_eq(capture.len, sizeof(example) - 1);
	cr_assert_arr_eq(capture.bytes, example, capture.len);
	host_close(a);
	host_close(b);
	sim_stop();
}

struct forgery {
	enum sim_cm_data kind;
	size_t offset;
};

static void forge_hello(void *arg, enum sim_cm_data kind, void *data,
			size_t len)
{
	const struct forgery *forgery = arg;

	/* A peer of another version is so in its rejections too. */
	if (kind == forgery->kind || kind == SIM_CM_REJECT)
		((uint8_t *)data)[forgery->offset]++;
}

static void connect_to_foreigner(enum sim_cm_data kind, size_t offset, int err)
{
	struct forgery forgery = { kind, offset };
	struct host *a, *b;

	sim_start(1);
	a = host_open();
	b = host_open();
	sim_tap_cm(forge_hello, &forgery);
	cr_assert(!host_send(a, b, "x", 1, 0, 0, NULL));
	cr_assert_eq(host_await(a, b).err, err);
	cr_assert_eq(sim_counts().sends, 0);
	sim_tap_cm(NULL, NULL);
	hosts_transfer(a, b, 10);
	host_close(a);
	host_close(b);
	sim_stop();
}

Test(wire, another_version_is_refused_by_name, .init = cr_redirect_stderr)
{
	size_t version = offsetof(struct rs_hello_wire, version);

	connect_to_foreigner(SIM_CM_CONNECT, version, EPROTONOSUPPORT);
	expect_logged("speaks wire version 2 and we speak 1");
	connect_to_foreigner(SIM_CM_ACCEPT, version, EPROTONOSUPPORT);
	expect_logged("speaks wire version 2 and we speak 1");
}

Test(wire, another_protocol_is_refused, .init = cr_redirect_stderr)
{
	connect_to_foreigner(SIM_CM_ACCEPT, 0, EPROTO);
	expect_logged("is not an rdmastor endpoint");
	connect_to_foreigner(SIM_CM_CONNECT, 0, ECONNREFUSED);
	expect_logged("cannot connect to " SIM_ADDR);
}

static void crowd(size_t fitting, const char *words)
{
	struct host *hub = host_open(), *guests[200];
	size_t count = 0;
	int err = 0;

	while (!err) {
		cr_assert_lt(count, RS_ARRAY_SIZE(guests));
		guests[count] = host_open();
		cr_assert(!host_send(hub, guests[count], "x", 1, 0, 0, NULL));
		err = host_await(hub, guests[count++]).err;
	}
	cr_assert_geq(count - 1, fitting);
	expect_logged(words);
	cr_assert(!host_send(guests[count - 1], hub, "x", 1, 0, 0, NULL));
	cr_assert_eq(host_await(guests[count - 1], hub).err, ECONNREFUSED);
	expect_logged("has no room for another connection");

	/* Even with no room to pin, those who are in carry on. */
	hosts_transfer(guests[0], hub, 3 * RS_MIB);
	while (count)
		host_close(guests[--count]);
	host_close(hub);
	sim_stop();
}

Test(wire, a_peer_beyond_a_limit_is_refused_with_its_name,
     .init = cr_redirect_stderr)
{
	sim_start(1);
	sim_set_lock_limit(8 * RS_MIB);
	crowd(150, "RLIMIT_MEMLOCK is 8192 KiB; raise it");

	sim_start(1);
	sim_use_device(SIM_SOFT_ROCE)->attr.max_cqe = 100;
	crowd(6, "in the queues of");

	sim_start(1);
	set_option("MAX_PEERS", 5);
	crowd(5, "raise FI_RDMASTOR_MAX_PEERS");
}

#define RECORD(type, flags, size, arg) \
	((uint64_t)(arg) << 32 | (size) << 16 | (flags) << 8 | RS_RECORD_##type)

/* Frames that each break one rule; the first word is the frame's header. */
static const struct bad_frame {
	size_t len;
	uint64_t words[11];
} bad_frames[] = {
	{ 4, { 0 } },
	{ 12, { 0 } },
	{ 8, { UINT64_C(1) << 48 } },
	{ 16, { 0, 0 } },
	{ 16, { 0, RECORD(TYPES, 0, 0, 0) } },
	{ 24, { 0, RECORD(EAGER, 0, 0, 0) } },
	{ 40, { 0, RECORD(EAGER, 0, 9, 9) } },
	{ 40, { 0, RECORD(EAGER, 0, 8, 7) } },
	{ 32, { 0, RECORD(EAGER, RS_FLAG_KEY, 0, 0) } },
	{ 32, { 0, RECORD(EAGER, 0, 0, RS_EAGER_CEILING + 1) } },
	{ 56, { 0, RECORD(EAGER, 0, 0, 1), 0, 0, RECORD(EAGER, 0, 0, 0) } },
	{ 80, { 0, RECORD(EAGER, 0, 0, 1), 0, 0, RECORD(OFFER, 0, 0, 0) } },
	{ 48, { 0, RECORD(EAGER, 0, 0, 1), 0, 0, RECORD(MORE, 0, 2, 0) } },
	{ 24, { 0, RECORD(MORE, 0, 1, 0) } },
	{ 64, { 0, RECORD(OFFER, 0, 8, 0) } },
	{ 32, { 0, RECORD(PUSH, RS_FLAG_LAST, 1, 0), 1 } },
	{ 40, { 0, RECORD(ASK, 0, 0, 0), 1, 0, 1 } },
	{ 40, { 0, RECORD(RANGE, 0, 0, 0), 1, 0, 1 } },
	{ 24, { 0, RECORD(DONE, 0, 0, 0), 1 } },
	{ 16, { 0, RECORD(ACK, 0, 0, 1) } },
	{ 24, { 0, RECORD(NOTIFY, 0, 0, 0) } },
};

static void replace_frame(void *arg, struct ibv_qp *from, struct ibv_qp *to,
			  void *payload, size_t *len)
{
	const struct bad_frame *frame = arg;

	for (size_t i = 0; i < RS_ARRAY_SIZE(frame->words); i++)
		((uint64_t *)payload)[i] = htole64(frame->words[i]);
	*len = frame->len;
}

Test(wire, each_broken_rule_ends_the_connection_and_delivers_nothing)
{
	static const char filler[100];

	for (size_t i = 0; i < RS_ARRAY_SIZE(bad_frames); i++) {
		struct host *a, *b;

		sim_start(1);
		a = host_open();
		b = host_open();
		sim_tap_sends(replace_frame, (void *)&bad_frames[i]);
		cr_assert(!host_send(a, b, filler, sizeof(filler), 0, 0, NULL));
		host_await(a, b);
		sim_advance(2000 * RS_MSEC);
		cr_assert_eq(b->ep.engine.stats.connections_failed, 1,
			     "frame %zu passed", i);
		cr_assert(rs_list_empty(&b->ep.untagged.arrivals),
			  "frame %zu was delivered", i);
		sim_tap_sends(NULL, NULL);
		hosts_transfer(a, b, 10);
		host_close(a);
		host_close(b);
		sim_stop();
	}
}

struct vandal {
	struct ibv_context *spared;
	uint64_t frames_left;
};

/* Credits that the peer never granted would overrun it, so those stay. */
static void damage_frame(void *arg, struct ibv_qp *from, struct ibv_qp *to,
			 void *payload, size_t *len)
{
	struct vandal *vandal = arg;
	size_t at = sim_random(rs_min(*len, 64));

	if (from->context == vandal->spared || to->context == vandal->spared ||
	    vandal->frames_left--)
		return;
	if (at / 2 == offsetof(struct rs_frame_header, grant) / 2)
		*len = sim_random(*len);
	else
		((uint8_t *)payload)[at] ^= sim_random(2) ?
						    1U << sim_random(8) :
						    sim_random(256);
}

/* Returns whether the damage ended a connection. */
static bool survive_damage(uint64_t seed)
{
	char *sent[MESSAGES], *got[MESSAGES];
	struct host *a, *b, *bystander;
	struct vandal vandal;
	bool noticed;

	sim_start(seed);
	sim_expect_access_errors();
	set_option("HEADER_KEYS", seed % 2);
	a = host_open();
	b = host_open();
	bystander = host_open();
	hosts_transfer(bystander, b, 1);
	vandal = (struct vandal){ bystander->domain.device.verbs,
				  sim_random(16) };
	sim_tap_sends(damage_frame, &vandal);

	for (int i = 0; i < MESSAGES; i++) {
		sent[i] = make_payload(sizes[i], i);
		got[i] = malloc(sizes[i] + 1);
		if (i == 3)
			sim_forbid_pinning(sent[i], sizes[i]);
		cr_assert(!host_send(a, b, sent[i], sizes[i], i, 0, NULL));
		host_recv(b, a, got[i], sizes[i], NULL);
	}
	sim_advance(5000 * RS_MSEC);
	noticed = a->ep.engine.stats.connections_failed ||
		  b->ep.engine.stats.connections_failed;

	for (struct outcome unread; host_take(b, &unread);)
		;
	hosts_transfer(bystander, b, 70000);
	cr_assert_eq(bystander->ep.engine.stats.connections, 1);
	host_close(a);
	host_close(b);
	host_close(bystander);
	for (int i = 0; i < MESSAGES; i++) {
		free(sent[i]);
		free(got[i]);
	}
	sim_stop();
	return noticed;
}

Test(wire, a_damaged_frame_ends_at_most_its_own_connection)
{
	int noticed = 0;

	for (uint64_t seed = 1; seed <= 600; seed++)
		noticed += survive_damage(seed);
	cr_assert_gt(noticed, 150);
}
