/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Event queues. */
#include "connected/net.h"

#define CM_ENTRY sizeof(struct fi_eq_cm_entry)
/* Far longer than anything takes that a test sleeps for. */
#define MISSED_MSEC 10000

static struct fid_eq *open_queue(struct party *party, struct fi_eq_attr attr)
{
	struct fid_eq *eq;

	BED_MUST(fi_eq_open(party->node.fabric, &attr, &eq, party));
	cr_assert_eq(eq->fid.context, party);
	bed_keep(&party->node, &eq->fid);
	return eq;
}

static void write_number(struct fid_eq *eq, uint64_t number)
{
	const struct fi_eq_entry entry = { &eq->fid, eq, number };

	cr_assert_eq(fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0),
		     sizeof(entry));
}

static uint64_t read_number(struct fid_eq *eq, uint64_t flags)
{
	struct fi_eq_entry entry;
	uint32_t type;

	cr_assert_eq(fi_eq_read(eq, &type, &entry, sizeof(entry), flags),
		     sizeof(entry));
	cr_assert(type == FI_NOTIFY && entry.fid == &eq->fid &&
		  entry.context == eq);
	return entry.data;
}

static ssize_t peek(struct fid_eq *eq)
{
	struct cm_event event;
	uint32_t type;

	return fi_eq_read(eq, &type, &event, sizeof(event), FI_PEEK);
}

MSG_TEST(events, written_ones_come_back_in_order_beyond_the_size, 1)
{
	struct fid_eq *eq =
		open_queue(party_open(NULL),
			   (struct fi_eq_attr){ .size = 4, .flags = FI_WRITE });
	struct fi_eq_err_entry error = { 0 };
	uint32_t type;
	char small;

	NET_FAILS(peek(eq), FI_EAGAIN);
	for (uint64_t i = 0; i < 100; i++)
		write_number(eq, i);
	NET_FAILS(fi_eq_readerr(eq, &error, 0), FI_EAGAIN);
	NET_FAILS(fi_eq_read(eq, &type, &small, 1, 0), FI_ETOOSMALL);
	for (uint64_t i = 0; i < 100; i++) {
		cr_assert_eq(read_number(eq, FI_PEEK), i);
		cr_assert_eq(read_number(eq, 0), i);
	}
	NET_FAILS(peek(eq), FI_EAGAIN);
	/* Closing must free this one. */
	write_number(eq, 0);
}

static void check_sread(struct fid_eq *eq)
{
	uint64_t start = world_msec();
	struct fi_eq_entry entry;
	uint32_t type;

	NET_FAILS(fi_eq_sread(eq, &type, &entry, sizeof(entry), 0, 0),
		  FI_EAGAIN);
	NET_FAILS(fi_eq_sread(eq, &type, &entry, sizeof(entry), 20, 0),
		  FI_EAGAIN);
	cr_assert_geq(world_msec() - start, 20);
	write_number(eq, 5);
	cr_assert_eq(fi_eq_sread(eq, &type, &entry, sizeof(entry), -1, FI_PEEK),
		     sizeof(entry));
	cr_assert_eq(read_number(eq, 0), 5);
}

MSG_TEST(events, each_wait_object_sleeps_or_is_refused, 1)
{
	const enum fi_wait_obj sleepers[] = { FI_WAIT_UNSPEC, FI_WAIT_FD,
					      FI_WAIT_YIELD };
	struct fi_eq_attr attr = { .flags = FI_WRITE };
	struct party *party = party_open(NULL);
	struct fid_eq *eq = open_queue(party, attr);
	struct fid *fid = &eq->fid;
	int fd;

	check_sread(eq);
	cr_assert_lt(fi_control(fid, FI_GETWAIT, &fd), 0);
	NET_FAILS(fi_trywait(party->node.fabric, &fid, 1), FI_EINVAL);

	for (size_t i = 0; i < BED_COUNT(sleepers); i++) {
		attr.wait_obj = sleepers[i];
		check_sread(open_queue(party, attr));
	}
	attr.wait_obj = FI_WAIT_MUTEX_COND;
	NET_FAILS(fi_eq_open(party->node.fabric, &attr, &eq, NULL), FI_ENOSYS);
	attr.wait_obj = FI_WAIT_SET;
	NET_FAILS(fi_eq_open(party->node.fabric, &attr, &eq, NULL), FI_EINVAL);
}

static void fall_asleep(struct party *party)
{
	cr_assert(bed_may_sleep(&party->node, &party->node.eq->fid));
	cr_assert_not(bed_wakes(&party->node.eq->fid, 0));
}

static void wake_up(struct party *party)
{
	cr_assert(bed_wakes(&party->node.eq->fid, MISSED_MSEC),
		  "a wake-up was missed");
	cr_assert_not(bed_may_sleep(&party->node, &party->node.eq->fid));
}

/* Nobody polls while a party sleeps, so the provider's threads do it all. */
BOTH_TEST(events, each_kind_wakes_the_descriptor, 10)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);
	struct pair pair;

	fall_asleep(server);
	write_number(server->node.eq, 1);
	wake_up(server);
	read_number(server->node.eq, 0);

	fall_asleep(server);
	fall_asleep(client);
	pair.client = end_dial(client, server);
	wake_up(server);
	pair.server = end_answer(server);
	wake_up(client);
	end_await_connection(pair.client);
	end_await_connection(pair.server);

	fall_asleep(server);
	fall_asleep(client);
	BED_MUST(fi_shutdown(pair.client->node.ep, 0));
	wake_up(server);
	wake_up(client);
	pair_await_shutdown(pair);

	party_stop_listening(server);
	fall_asleep(client);
	pair.client = end_dial(client, server);
	wake_up(client);
	cr_assert_eq(end_failure(pair.client), FI_ECONNREFUSED);
}

static ssize_t sread(struct party *party, uint32_t expected,
		     struct cm_event *event, size_t len, uint64_t flags)
{
	uint32_t type = 0;
	ssize_t result = fi_eq_sread(party->node.eq, &type, event, len,
				     MISSED_MSEC, flags);

	cr_assert(result < 0 || type == expected);
	return result;
}

BOTH_TEST(events, a_small_buffer_cuts_the_data_and_loses_no_event, 5)
{
	struct party *server = party_open_listening(NULL);
	struct end *end = end_open(party_open(NULL), NULL);
	struct cm_event event = { 0 };

	BED_MUST(fi_connect(end->node.ep, &server->node.name, "abcdef", 6));
	NET_FAILS(sread(server, FI_CONNREQ, &event, CM_ENTRY - 1, 0),
		  FI_ETOOSMALL);
	cr_assert_eq(sread(server, FI_CONNREQ, &event, CM_ENTRY, FI_PEEK),
		     CM_ENTRY);
	cr_assert_eq(event.fid, &server->pep->fid);
	cr_assert_eq(sread(server, FI_CONNREQ, &event, CM_ENTRY + 4, 0),
		     CM_ENTRY + 4);
	cr_assert_str_eq(event.data, "abcd");
	fi_freeinfo(event.info);
	NET_FAILS(peek(server->node.eq), FI_EAGAIN);
}

static struct end *rejected_end(struct party *client, struct party *server)
{
	struct end *end = end_dial(client, server);
	struct cm_event event;

	BED_MUST(fi_reject(server->pep, party_request(server)->info->handle,
			   "full", 5));
	NET_FAILS(sread(client, 0, &event, sizeof(event), 0), FI_EAVAIL);
	return end;
}

BOTH_TEST(events, an_errors_data_goes_to_either_buffer, 5)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);
	struct fi_eq_err_entry error = { 0 };
	char mine[4] = "", text[128];
	struct end *end;

	client->holds_events = true;
	end = rejected_end(client, server);
	write_number(client->node.eq, 1);
	NET_FAILS(peek(client->node.eq), FI_EAVAIL);
	cr_assert_eq(fi_eq_readerr(client->node.eq, &error, 0), sizeof(error));
	cr_assert(error.fid == &end->node.ep->fid && error.context == end);
	cr_assert_eq(error.err, FI_ECONNREFUSED);
	cr_assert_neq(*fi_eq_strerror(client->node.eq, error.prov_errno,
				      error.err_data, text, sizeof(text)),
		      0);
	/* It lasts until the next read, whatever else goes. */
	end_close(end);
	cr_assert_str_eq(error.err_data, "full");
	read_number(client->node.eq, 0);

	rejected_end(client, server);
	error = (struct fi_eq_err_entry){ .err_data = mine,
					  .err_data_size = 3 };
	cr_assert_eq(fi_eq_readerr(client->node.eq, &error, 0), sizeof(error));
	cr_assert(error.err_data == mine && error.err_data_size == 3);
	cr_assert_str_eq(mine, "ful");
	NET_FAILS(fi_eq_readerr(client->node.eq, &error, 0), FI_EAGAIN);
}

/* An entry that was left uninitialised may point anywhere. */
static void expect_no_err_data(struct party *client)
{
	char *nowhere = bed_pages(1, MAP_PRIVATE);
	struct fi_eq_err_entry error = { .err_data = nowhere,
					 .err_data_size = PAGE };
	struct cm_event event;

	cr_assert(!mprotect(nowhere, PAGE, PROT_NONE));
	NET_FAILS(sread(client, 0, &event, sizeof(event), 0), FI_EAVAIL);
	cr_assert_eq(fi_eq_readerr(client->node.eq, &error, 0), sizeof(error));
	cr_assert(error.err == FI_ECONNREFUSED && !error.err_data_size);
}

MSG_TEST(events, a_refusal_with_no_data_leaves_err_data_alone, 1)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);

	client->holds_events = true;
	end_dial(client, server);
	BED_MUST(fi_reject(server->pep, party_request(server)->info->handle,
			   NULL, 0));
	expect_no_err_data(client);
	party_stop_listening(server);
	end_dial(client, server);
	expect_no_err_data(client);
}
