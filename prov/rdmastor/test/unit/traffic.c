/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Seeded random traffic. A step is one call on one host, or one event in the
 * fabric, and every host's credits are checked after each.
 */
#include "bed/world.h"
#include "unit/ledger.h"

#define MAX_HOSTS 1024
#define NEIGHBOURS 2

struct message {
	struct rs_list awaiting_recv;
	struct host *from, *to;
	size_t len;
	uint64_t number;
	char *sent, *got;
	bool send_ended, recv_ended;
};

static struct run {
	struct host *hosts[MAX_HOSTS];
	struct rs_list awaiting_recv[MAX_HOSTS];
	size_t host_count;
	struct message *messages;
	size_t planned, started, sends_ended, recvs_ended;
	bool faults;
} run;

static size_t random_size(void)
{
	static const size_t ceilings[] = { 1,	64,   64,    64,    300,
					   300, 5000, 20000, 50000, 150000 };

	return sim_random(ceilings[sim_random(RS_ARRAY_SIZE(ceilings))]);
}

/* Half of all messages go to or from host 0, the rest between neighbours. */
static void pick_pair(size_t *from, size_t *to)
{
	size_t one = sim_random(run.host_count);
	size_t other = sim_random(2) ?
			       0 :
			       (one + sim_random(NEIGHBOURS)) % run.host_count;
	bool swap = sim_random(2);

	*from = swap ? other : one;
	*to = swap ? one : other;
}

static void start_message(size_t from, size_t to)
{
	struct message *message = &run.messages[run.started];
	size_t len = random_size();
	bool inject = !run.faults && len <= RS_INJECT_SIZE && sim_random(2);

	*message = (struct message){ .from = run.hosts[from],
				     .to = run.hosts[to],
				     .len = len,
				     .number = run.started,
				     .sent = make_payload(len, run.started) };
	if (host_send(message->from, message->to, message->sent, len,
		      message->number, inject ? FI_INJECT : 0, message))
		sim_fail("message %zu was refused", run.started);
	if (inject) {
		memset(message->sent, 0, len);
		run.sends_ended++;
	}
	rs_list_append(&run.awaiting_recv[to], &message->awaiting_recv);
	run.started++;
}

static void post_recv(size_t host)
{
	struct message *message = rs_list_pop(&run.awaiting_recv[host],
					      struct message, awaiting_recv);

	message->got = malloc(message->len + 1);
	host_recv(message->to, message->from, message->got, message->len,
		  message);
}

/* Receives take any tag, so only order brings each its own message. */
static void check_outcome(const struct outcome *outcome)
{
	struct message *message = outcome->entry.op_context;
	bool is_send = outcome->entry.flags & FI_SEND;
	bool *ended = is_send ? &message->send_ended : &message->recv_ended;
	uint64_t tag = outcome->entry.tag;

	if (*ended || (outcome->err && !run.faults))
		sim_fail("message %zu ended twice, or with error %d",
			 message->number, outcome->err);
	*ended = true;
	*(is_send ? &run.sends_ended : &run.recvs_ended) += 1;
	if (is_send || outcome->err)
		return;
	if (tag < message->number || (tag != message->number && !run.faults) ||
	    outcome->entry.len != run.messages[tag].len ||
	    !is_payload(message->got, outcome->entry.len, tag))
		sim_fail("receive %zu got message %zu, or wrong bytes",
			 message->number, tag);
}

static void poll_host(size_t index)
{
	struct outcome outcome;

	rs_worker_progress(&run.hosts[index]->proto.worker);
	while (host_take(run.hosts[index], &outcome))
		check_outcome(&outcome);
}

static void check_all(void)
{
	for (size_t i = 0; i < run.host_count; i++)
		ledger_check(run.hosts[i]);
}

static void random_step(void)
{
	size_t from, to, choice = sim_random(100);

	pick_pair(&from, &to);
	if (choice < 8) {
		size_t burst = sim_random(
			run.host_count > 16 || sim_random(4) ? 2 : 40);

		do {
			start_message(from, to);
			ledger_check(run.hosts[from]);
		} while (burst-- && run.started < run.planned);
	} else if (choice < 25 && !rs_list_empty(&run.awaiting_recv[to])) {
		post_recv(to);
	} else if (choice < 45) {
		poll_host(from);
	} else if (choice == 45 && run.faults && !sim_random(8)) {
		sim_break(run.hosts[from]->domain.rail.device.verbs);
	} else if (!sim_step()) {
		sim_idle();
	}
	check_all();
}

static bool finished(void)
{
	return run.sends_ended == run.planned &&
	       (run.faults || run.recvs_ended == run.planned);
}

static void run_to_the_end(void)
{
	uint64_t deadline = rs_now() + 120000 * RS_MSEC;

	while (!finished()) {
		if (rs_now() > deadline)
			sim_fail("stuck after %zu sends and %zu receives",
				 run.sends_ended, run.recvs_ended);
		for (size_t i = 0; i < run.host_count; i++) {
			while (!rs_list_empty(&run.awaiting_recv[i])) {
				post_recv(i);
				ledger_check(run.hosts[i]);
			}
			poll_host(i);
			ledger_check(run.hosts[i]);
		}
		if (!sim_step())
			sim_idle();
		check_all();
		for (size_t i = 0; i < run.host_count / 4 && sim_step(); i++)
			check_all();
	}
}

/* At rest, every local credit is back. */
static void check_rest(struct host *host)
{
	const struct rs_conn *conn;

	rs_list_for_each(conn, &host->proto.worker.conns, struct rs_conn, link)
		if (conn->sends || conn->rdmas || conn->tx_credits.used ||
		    conn->peer->pending)
			sim_fail("a connection never came to rest");
	cr_assert_eq(host_iface(host)->base.tx_credits.used, 0);
}

/* Returns how many receive buffers dying queue pairs swallowed. */
static size_t run_traffic(uint64_t seed, size_t hosts, size_t messages,
			  bool faults)
{
	size_t swallowed;

	sim_start(seed);
	if (sim_random(3) == 0)
		sim_use_device(
			sim_chosen_profile(seed % 2 ? SIM_MLX5 : SIM_IRDMA))
			->max_inline = sim_random(2) ? 0 : 100;
	ledger_start();
	run = (struct run){ .host_count = hosts,
			    .planned = messages,
			    .faults = faults,
			    .messages = calloc(messages,
					       sizeof(struct message)) };
	for (size_t i = 0; i < hosts; i++) {
		run.hosts[i] = host_open();
		ledger_watch(run.hosts[i]);
		rs_list_init(&run.awaiting_recv[i]);
	}

	while (run.started < messages)
		random_step();
	run_to_the_end();
	sim_advance(5000 * RS_MSEC);
	check_all();
	for (size_t i = 0; i < hosts; i++)
		check_rest(run.hosts[i]);

	for (size_t i = 0; i < hosts; i++)
		host_close(run.hosts[i]);
	for (size_t i = 0; i < messages; i++) {
		free(run.messages[i].sent);
		free(run.messages[i].got);
	}
	free(run.messages);
	ledger_stop();
	swallowed = sim_counts().swallowed_buffers;
	sim_stop();
	return swallowed;
}

static unsigned int seeds(unsigned int all)
{
	return world_is_brief() ? all / 4 : all;
}

Test(traffic, default_credits)
{
	for (uint64_t seed = 1; seed <= seeds(30); seed++)
		run_traffic(seed, 2 + seed % 7, 600, false);
}

Test(traffic, minimum_credits)
{
	set_minimum_credits();
	for (uint64_t seed = 1; seed <= seeds(30); seed++)
		run_traffic(seed, 2 + seed % 7, 400, false);
}

Test(traffic, random_settings)
{
	for (unsigned int seed = 1; seed <= seeds(60); seed++) {
		set_option("INTERFACE_CREDITS", 1 + seed % 5);
		set_option("PEER_CREDITS", 1 + seed % 4);
		set_option("CONN_SENDS", 1 + seed * seed % 23);
		set_option("RX_WINDOW", RS_MIN_RX_CREDITS + seed % 11);
		set_option("RX_RESERVE", seed % 13);
		set_option("HEADER_KEYS", seed % 3);
		run_traffic(seed, 2 + seed % 7, 300, false);
	}
}

Test(traffic, connections_that_break)
{
	size_t swallowed = 0;

	set_option("RX_RESERVE", 6);
	/* A short run goes on until it has met a lost buffer. */
	for (uint64_t seed = 1; seed <= (swallowed ? seeds(40) : 40); seed++)
		swallowed += run_traffic(seed, 2 + seed % 4, 1000, true);
	/* Only Soft-RoCE loses any. */
	cr_assert_eq(swallowed > 0,
		     sim_chosen_profile(SIM_SOFT_ROCE) == SIM_SOFT_ROCE,
		     "%zu buffers were lost", swallowed);
}

Test(traffic, among_1024_peers)
{
	run_traffic(1, MAX_HOSTS, 3000, false);
}
