/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Keys that are taken from the wire, and keys that have long been dead. */
#include <string.h>

#include "api/exposure.h"
#include "api/sizes.h"
#include "sim/sim.h"

#define REUSES 1000
#define WINDOWS 2
/* A smaller one would be copied when it is asked for, and get no key. */
#define MESSAGE (FRAME_SIZE + 1)

/* From docs/wire.md. */
#define FRAME_HEADER 8
#define FLAG_RKEY 4

enum record_type {
	EAGER = 1,
	MORE,
	RTS,
	DATA,
	NOTIFY,
	CTS,
	RKEY,
	FIN,
	ACK,
};

struct record {
	uint8_t type, flags;
	uint16_t size;
	uint32_t key;
	uint64_t fields[5];
};

static struct bed_node *peer, *owner;
/* The latest key that the owner has sent, and how many it has. */
static struct fi_rma_iov captured;
static size_t captures;

static void capture_keys(void *arg, struct ibv_qp *from, struct ibv_qp *to,
			 void *payload, size_t *len)
{
	static const size_t fields[] = {
		[EAGER] = 2, [MORE] = 0, [RTS] = 5,    [DATA] = 1, [CTS] = 3,
		[RKEY] = 3,  [FIN] = 1,	 [NOTIFY] = 3, [ACK] = 0
	};
	const char *frame = payload;

	for (size_t at = FRAME_HEADER;
	     from->context == owner->verbs && at < *len;) {
		struct record record = { 0 };
		size_t count;

		cr_assert(frame[at] >= EAGER && frame[at] <= ACK);
		count = fields[(size_t)frame[at]];
		memcpy(&record, frame + at, 8 + 8 * count);
		at += 8 + 8 * count + (record.size + 7U) / 8 * 8;
		if (record.type != RKEY &&
		    (record.type != RTS || !(record.flags & FLAG_RKEY)))
			continue;
		captured = (struct fi_rma_iov){ record.fields[count - 2],
						record.fields[count - 1],
						record.key };
		captures++;
	}
}

static void open_pair(void)
{
	bed_set("WINDOWS", "2");
	bed_set("EAGER_LIMIT", "4096");
	peer = bed_open_rma();
	owner = bed_open_rma();
	sim_tap_sends(capture_keys, NULL);
}

/* Always from the same buffer, so that a revived key would fit. */
static struct bed_op *send_rndv(const void *buf)
{
	struct bed_op *send = bed_op();

	BED_POST(fi_tsend(owner->ep, buf, MESSAGE, NULL, bed_addr(owner, peer),
			  1, send));
	return send;
}

static void take(struct bed_op *send)
{
	bed_received(bed_recv(peer, MESSAGE, 1), MESSAGE, 1);
	bed_wait(send);
}

/* A key that is not ready when the RTS leaves comes after the match. */
static struct fi_rma_iov spent_key(const void *buf)
{
	size_t before = captures;

	take(send_rndv(buf));
	cr_assert_eq(captures, before + 1);
	cr_assert(captured.addr == (uintptr_t)buf && captured.len == MESSAGE);
	return captured;
}

static void check_spent_keys_are_dead(void)
{
	char *buf = bed_pattern(MESSAGE, 1);

	open_pair();
	for (size_t i = 0; i < 4; i++) {
		struct bed_op *recv = bed_recv(peer, MESSAGE, 1);
		size_t before = captures;

		/* An unbind that is still to run must not get the chance. */
		bed_wait(send_rndv(buf));
		sim_hold_binds(true);
		cr_assert_eq(captures, before + 1);
		bed_received(recv, MESSAGE, 1);
		bed_check_refused(peer, owner, i % 2 ? BED_WRITE : BED_READ,
				  captured);
		sim_hold_binds(false);
	}
	bed_check(buf, MESSAGE, 1);
}

BED_WINDOW_TEST(wire_keys, the_key_in_an_rts_dies_with_its_send, 12)
{
	check_spent_keys_are_dead();
}

BED_WINDOW_TEST(wire_keys, a_key_that_was_asked_for_dies_with_its_send, 12)
{
	bed_set("HEADER_KEYS", "0");
	check_spent_keys_are_dead();
}

BED_WINDOW_TEST(wire_keys, a_live_key_reads_but_never_writes, 12)
{
	char *buf = bed_pattern(MESSAGE, 1);
	struct bed_op *send;

	open_pair();
	bed_transfer(owner, peer, 8);
	captures = 0;
	send = send_rndv(buf);
	BED_UNTIL(captures);
	bed_check_remote(peer, owner, &captured, 1, 1);
	bed_check_refused(peer, owner, BED_WRITE, captured);

	/* That broke the QP, which takes the key with it, but not the send. */
	bed_poll_for(1);
	bed_check_refused(peer, owner, BED_READ, captured);
	take(send);
	bed_check(buf, MESSAGE, 1);
}

BED_WINDOW_TEST(wire_keys, a_live_key_ends_where_its_message_does, 4)
{
	char *buf = bed_pattern(3 * MESSAGE, 1);
	struct bed_op *send, *recv;
	struct fi_rma_iov beyond;

	open_pair();
	/* This leaves a wider MR in the cache. */
	bed_deregister(bed_register(owner, buf, 3 * MESSAGE, FI_SEND));
	bed_transfer(owner, peer, 8);
	captures = 0;
	send = send_rndv(buf + MESSAGE);
	BED_UNTIL(captures);
	beyond = captured;
	beyond.len++;
	bed_check_refused(peer, owner, BED_READ, beyond);
	recv = bed_recv(peer, MESSAGE, 1);
	bed_wait(recv);
	cr_assert_arr_eq(recv->buf, buf + MESSAGE, MESSAGE);
	bed_wait(send);
}

static void reuse_by_rendezvous(void)
{
	char *buf = bed_pattern(MESSAGE, 1);
	struct bed_node *third;
	struct fi_rma_iov old;

	open_pair();
	/* A refused access breaks its QP, so a third node makes it. */
	third = bed_open_rma();
	old = spent_key(buf);
	for (size_t reuse = 0; reuse < REUSES; reuse++) {
		struct bed_op *sends[WINDOWS];

		for (size_t i = 0; i < WINDOWS; i++) {
			size_t before = captures;

			sends[i] = send_rndv(buf);
			BED_UNTIL(captures > before);
			/* A type 2 window would refuse another QP anyway. */
			cr_assert_neq(captured.key, old.key, "at reuse %zu",
				      reuse);
		}
		bed_check_refused(third, owner, BED_READ, old);
		for (size_t i = 0; i < WINDOWS; i++)
			take(sends[i]);
	}
	bed_check_refused(peer, owner, BED_READ, old);
}

static void reuse_by_grants(void)
{
	struct exposure memory, held[WINDOWS];

	open_pair();
	memory = exposure_new(owner, BY_GRANT, 1);
	exposure_open(&memory, BED_REMOTE);
	bed_check_remote(peer, owner, memory.chunks, 1, 1);
	exposure_close(&memory);

	for (size_t reuse = 0; reuse < REUSES; reuse++) {
		for (size_t i = 0; i < WINDOWS; i++) {
			held[i] = memory;
			exposure_open(&held[i], BED_REMOTE);
			cr_assert_neq(held[i].chunks->key, memory.chunks->key,
				      "at reuse %zu", reuse);
		}
		bed_check_refused(peer, owner, reuse % 2 ? BED_WRITE : BED_READ,
				  *memory.chunks);
		for (size_t i = 0; i < WINDOWS; i++)
			exposure_close(&held[i]);
	}
	exposure_check(&memory, 1);
}

BED_WINDOW_TEST(old_keys, stay_dead_through_1000_reuses_by_rendezvous, 3)
{
	reuse_by_rendezvous();
	cr_assert_eq(bed_counters(owner).windows_retired > 0,
		     window_type && world_has_windows());
}

BED_WINDOW_TEST(old_keys, stay_dead_through_1000_reuses_by_grants, 3)
{
	reuse_by_grants();
	if (window_type & 1 && world_has_windows())
		cr_assert_gt(bed_counters(owner).windows_retired, 0);
}

BED_TEST(old_keys, stay_dead_though_the_device_reuses_indices_for_grants, 2)
{
	sim_use_device(SIM_MLX5)->reuses_key_indices = true;
	reuse_by_grants();
}

BED_TEST(old_keys, stay_dead_though_the_device_reuses_indices_for_rendezvous, 2)
{
	sim_use_device(SIM_MLX5)->reuses_key_indices = true;
	bed_set("WINDOW_TYPE", sim_seed() % 2 ? "1" : "2");
	reuse_by_rendezvous();
}
