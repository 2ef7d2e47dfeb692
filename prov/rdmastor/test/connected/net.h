/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The bed's part for connected endpoints. A party stands for a process: a node
 * with an event queue and no endpoint. An end is one of its endpoints.
 *
 * net_poll() files each event with the party or end that it names. One that
 * comes twice, out of order, or for a closed object fails the test.
 */
#ifndef RS_CONNECTED_NET_H
#define RS_CONNECTED_NET_H

#include <rdma/fi_eq.h>
#include <string.h>

#include "api/sizes.h"
#include "bed/events.h"
#include "bed/rma.h"

#define NET_MAX_DATA 256
/* Long enough for anything that was under way to have arrived. */
#define NET_QUIET_MSEC 50

/* Whether parties are raw, unless their hints say otherwise. */
extern bool net_raw;

/* Runs @body on the bed, then closes the parties that are still open. */
void net_run(unsigned int seeds, bool raw, void (*body)(void));
void net_name_failed_kind(void);
/* For a forked child, which must leave them alone. */
void net_forget_parties(void);

/* Raw endpoints have no other transport than verbs. */
#define NET_DEFINE(suite, name, seeds, first, last)                           \
	static void suite##_##name##_net(void);                               \
	Test(suite, name, .timeout = 300, .fini = net_name_failed_kind)       \
	{                                                                     \
		if (first)                                                    \
			world_need_verbs("raw endpoints");                    \
		for (int raw = (first); raw <= ((last) && !world_over_shm()); \
		     raw++)                                                   \
			net_run(seeds, raw, suite##_##name##_net);            \
	}                                                                     \
	static void suite##_##name##_net(void)

#define MSG_TEST(suite, name, seeds) NET_DEFINE(suite, name, seeds, 0, 0)
#define RAW_TEST(suite, name, seeds) NET_DEFINE(suite, name, seeds, 1, 1)
#define BOTH_TEST(suite, name, seeds) NET_DEFINE(suite, name, seeds, 0, 1)

#define NET_FAILS(call, err)                                              \
	do {                                                              \
		ssize_t got_ = (call);                                    \
		cr_assert_eq(got_, -(err), "%s: %zd (%s) instead of -%s", \
			     #call, got_, fi_strerror((int)-got_), #err); \
	} while (0)

struct private_data {
	char bytes[NET_MAX_DATA];
	size_t len;
};

/* An event as fi_eq_read() gives it. */
struct cm_event {
	struct fid *fid;
	struct fi_info *info;
	char data[NET_MAX_DATA];
};

struct request {
	struct fi_info *info;
	struct private_data data;
};

/* Parties */

struct party {
	struct bed_node node;
	struct fid_pep *pep;
	/* If this is set, ends are bound to it. */
	struct fid_ep *srx;
	/* While this is set, net_poll() leaves the event queue alone. */
	bool holds_events;

	struct bed_list ends, requests;
	size_t requests_taken;
};

/* Messages and RMA, and unless they are @raw, tags too. */
struct fi_info *net_hints(bool raw);

/* Frees @hints, which may be NULL. */
struct party *party_open_at(const char *host, struct fi_info *hints);
struct party *party_open(struct fi_info *hints);
/* The party's node then has the name of its passive endpoint. */
void party_listen(struct party *party);
struct party *party_open_listening(struct fi_info *hints);
void party_stop_listening(struct party *party);
void party_close(struct party *party);

/* Waits for the next one. */
struct request *party_request(struct party *party);

/* Ends */

struct end {
	/* For the bed's operations, to which any other node means the peer. */
	struct bed_node node;
	struct party *party;

	bool connected, shut_down;
	/* Of the error event. */
	int err;
	/* What came with that, or with FI_CONNECTED. */
	struct private_data data;
};

/* Bound to the event queue only. With no @request, it is an active end. */
struct end *end_create(struct party *party, const struct request *request);
/* Binds the party's completion queue and receive context, and enables. */
struct end *end_enable(struct end *end);
struct end *end_open(struct party *party, const struct request *request);
void end_close(struct end *end);

/* Opens an end and calls fi_connect(). */
struct end *end_dial(struct party *from, const struct party *to);
/* Waits for a request, opens an end, and calls fi_accept(). */
struct end *end_answer(struct party *party);
void end_await_connection(struct end *end);
/* Waits for the error event. */
int end_failure(struct end *end);

struct pair {
	struct end *client, *server;
};

struct pair pair_connect(struct party *client, struct party *server);
/* Opens two parties, and connects them. It frees @hints, which may be NULL. */
struct pair pair_open(struct fi_info *hints);
void pair_await_shutdown(struct pair pair);

/* Untagged messages, which bed_received() checks. */
struct bed_op *net_send(struct end *from, size_t len, uint64_t id);
struct bed_op *net_recv(struct fid_ep *ep, size_t len);
/* Reports the peer's credits to a raw endpoint. */
void net_allow(struct end *from, uint64_t sends);
void net_transfer(struct end *from, struct end *to, size_t len);
/* A message each way. */
void pair_check(struct pair pair);

/* Polling */

void net_poll(void);
void net_poll_for(unsigned int msec);

#define NET_UNTIL(condition) WORLD_UNTIL(condition, net_poll())

#endif
