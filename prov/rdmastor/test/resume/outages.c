/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* An outage that is shorter than the peer time-out is only a pause. */
#include <limits.h>

#include "base/os.h"
#include "resume/workload.h"

#define SEEDS 24
#define OUTAGE_MSEC (TIMEOUT_MSEC - 10)
/* The longest that a link may be back before the connection is. */
#define PAUSE_MSEC 1000

static const enum sim_direction directions[] = { SIM_OUTBOUND, SIM_INBOUND,
						 SIM_BOTH_WAYS };

static enum sim_direction any_direction(void)
{
	return directions[world_random(BED_COUNT(directions))];
}

/* Each takes the workload down other paths of the protocols. */
static void vary_settings(void)
{
	static const char *const settings[][2] = {
		{ "HEADER_KEYS", "0" },
		{ "SRQ", "no" },
		{ "EAGER_LIMIT", "4k" },
		{ "UNEXPECTED_BUDGET", "0" },
		{ "UNEXPECTED_LIMIT", "16k" },
		{ "MR_CACHE_SIZE", "0" },
		{ "WINDOWS", "2" },
		{ "AUTO_PROGRESS", "yes" },
	};

	for (size_t i = 0; i < BED_COUNT(settings); i++)
		if (!world_random(4))
			bed_set(settings[i][0], settings[i][1]);
	if (!world_random(4))
		bed_set_minimum_credits();
	if (!world_random(4))
		sim_set_lock_limit(MIB);
	bed_set("WINDOW_TYPE", world_random(2) ? "1" : "2");
}

static void open_workload(bool is_connected)
{
	vary_settings();
	sim_change_device()->acknowledges_early = world_random(2);
	sim_allow_lost_acks();
	workload_open((struct rig_config){
		.is_connected = is_connected,
		.counts_accesses = !world_random(4),
		.order = world_random(2) ? WORKLOAD_ORDER : 0 });
	rig_link();
}

static uint64_t fewest(uint64_t (*count)(const struct rs_stats *stats))
{
	return rs_min(count(rig_stats(nodes[0])), count(rig_stats(nodes[1])));
}

static uint64_t connections(const struct rs_stats *stats)
{
	return stats->connections;
}

static uint64_t resumes(const struct rs_stats *stats)
{
	return stats->resumes;
}

/* Leaves both ends connected, and in the thick of it. */
static void start(bool is_connected)
{
	open_workload(is_connected);
	/* An end that computes posts nothing, so it has work left. */
	workload_set_habit(1, WORKLOAD_COMPUTES);
	WORLD_UNTIL(fewest(connections), workload_step());
	workload_set_habit(1, WORKLOAD_POLLS);
	workload_run_until_posted(50 + (unsigned int)world_random(50));
}

static void pass(unsigned int msec)
{
	const uint64_t end = world_msec() + msec;

	workload_run_for(msec - 100);
	world_sleep((unsigned int)(end - world_msec()));
}

static void cut(enum sim_direction direction)
{
	struct ibv_context *context = nodes[world_random(2)]->verbs;

	sim_cut(context, direction);
	pass(OUTAGE_MSEC);
	sim_mend(context);
}

static void cut_some_way(void)
{
	cut(directions[world_case(BED_COUNT(directions))]);
}

static void await_resumes(uint64_t count)
{
	const uint64_t start = world_msec();

	WORLD_UNTIL(fewest(resumes) >= count, workload_step());
	cr_assert_lt(world_msec() - start, PAUSE_MSEC);
}

RIG_TEST(outages, a_cut_one_way_or_both_is_a_pause, SEEDS)
{
	start(is_connected);
	cut_some_way();
	await_resumes(1);
	workload_finish();
}

RIG_TEST(outages, a_port_that_is_down_is_a_pause, SEEDS)
{
	const unsigned int who = world_case(3);
	struct ibv_context *context;

	start(is_connected);
	context = who < 2 ? nodes[who]->verbs : NULL;
	sim_set_device_port(context, 0, false);
	pass(OUTAGE_MSEC);
	sim_set_device_port(context, 0, true);
	await_resumes(1);
	workload_finish();
}

/* The worst case for the clock: the break is noticed as the outage begins. */
RIG_TEST(outages, a_cut_that_begins_with_a_failed_qp_is_a_pause, SEEDS)
{
	start(is_connected);
	sim_break(nodes[0]->verbs);
	sim_break(nodes[1]->verbs);
	cut_some_way();
	await_resumes(1);
	workload_finish();
}

RIG_TEST(outages, each_of_many_cuts_has_the_whole_time_out, SEEDS)
{
	start(is_connected);
	for (uint64_t round = 1; round <= 5; round++) {
		cut(any_direction());
		await_resumes(round);
		workload_run_for(PAUSE_MSEC);
	}
	workload_finish();
}

RIG_TEST(outages, a_cut_during_the_replay_is_a_pause, SEEDS)
{
	start(is_connected);
	sim_break(nodes[world_random(2)]->verbs);
	await_resumes(1);
	cut_some_way();
	workload_finish();
}

/* The link is back for a handshake, and little more. */
RIG_TEST(outages, a_second_cut_may_follow_the_resume_at_once, SEEDS)
{
	start(is_connected);
	cut(SIM_BOTH_WAYS);
	await_resumes(1);
	for (uint64_t steps = world_random(4); steps; steps--)
		workload_step();
	cut_some_way();
	workload_finish();
}

/* QP errors and short cuts take turns. */
static void strike_again(void *arg)
{
	size_t *left = arg;
	struct sim_fault fault = { .context = nodes[world_random(2)]->verbs,
				   .then = strike_again,
				   .arg = left };

	if (--*left % 2) {
		fault.cut = any_direction();
		fault.cut_time = (1 + world_random(200)) * RS_MSEC;
	}
	sim_break_at_call(*left ? 1 + world_random(60) : 0, fault);
}

RIG_TEST(outages, a_storm_of_breaks_is_a_pause, 100)
{
	size_t left = 20;

	bed_set("ACK_TIMEOUT", "8");
	sim_skip_idle_polls();
	open_workload(is_connected);
	strike_again(&left);
	workload_finish();
	sim_break_at_call(0, (struct sim_fault){ 0 });
	cr_assert_gt(fewest(resumes), 0);
}

static enum sim_cm_data fatal_message;
static bool has_cut;

static void cut_on_arrival(void *arg, enum sim_cm_data kind, void *data,
			   size_t len)
{
	if (kind != fatal_message || has_cut)
		return;
	has_cut = true;
	sim_break_at_call(
		1, (struct sim_fault){ .context = nodes[world_random(2)]->verbs,
				       .cut = any_direction(),
				       .cut_time = OUTAGE_MSEC * RS_MSEC });
}

/* It loses the REP, or the RTU. */
static void cut_the_next_handshake(void)
{
	fatal_message = world_case(2) ? SIM_CM_CONNECT : SIM_CM_ACCEPT;
	has_cut = false;
	sim_tap_cm(cut_on_arrival, NULL);
}

RIG_TEST(outages, a_cut_during_the_resume_handshake_is_a_pause, SEEDS)
{
	start(is_connected);
	cut_the_next_handshake();
	sim_break(nodes[world_random(2)]->verbs);
	workload_finish();
	cr_assert(has_cut);
}

RIG_TEST(outages, a_cut_during_the_first_handshake_is_a_pause, SEEDS)
{
	cut_the_next_handshake();
	open_workload(is_connected);
	workload_finish();
	cr_assert(has_cut);
}

/* rdma_cm would repeat it after 4.3 s, or after an MRA only in a minute. */
BED_TEST(outages, a_lost_request_does_not_keep_the_peers_out, SEEDS)
{
	const int who = (int)world_random(2);
	struct bed_op *first, *second;
	uint64_t mended_at;

	rig_open((struct rig_config){ 0 });
	sim_cut(nodes[who]->verbs, SIM_BOTH_WAYS);
	first = bed_send(nodes[who], nodes[!who], 8, 1, 1);
	bed_poll_for(100);
	cr_assert_eq(sim_counts().connects, 1);
	sim_mend(nodes[who]->verbs);
	mended_at = world_msec();
	second = bed_send(nodes[!who], nodes[who], 8, 1, 2);
	bed_wait(first);
	bed_wait(second);
	cr_assert_lt(world_msec() - mended_at, 1000);
	bed_received(bed_recv(nodes[!who], 8, 1), 8, 1);
	bed_received(bed_recv(nodes[who], 8, 1), 8, 2);
}

BED_TEST(outages, a_qp_that_fails_in_the_first_handshake_is_replaced, SEEDS)
{
	struct bed_op *send;

	rig_open((struct rig_config){ 0 });
	send = bed_send(nodes[0], nodes[1], 8, 1, 1);
	WORLD_UNTIL(sim_counts().connects, sim_step());
	sim_break(nodes[0]->verbs);
	bed_wait(send);
	bed_received(bed_recv(nodes[1], 8, 1), 8, 1);
}

RIG_TEST(outages, an_end_that_sleeps_is_woken_for_its_completions, SEEDS)
{
	const uint64_t sleepers = 1 + world_random(3);

	start(is_connected);
	for (int who = 0; who < 2; who++)
		if (sleepers & 1U << who)
			workload_set_habit(who, WORKLOAD_SLEEPS);
	cut_some_way();
	await_resumes(1);
	workload_finish();
}

RIG_TEST(outages, an_end_that_makes_no_calls_resumes_all_the_same, SEEDS)
{
	const uint64_t absent = 1 + world_random(3);

	start(is_connected);
	for (int who = 0; who < 2; who++)
		if (absent & 1U << who)
			workload_set_habit(who, WORKLOAD_COMPUTES);
	cut_some_way();
	await_resumes(1);
	workload_run_for(3 * TIMEOUT_MSEC);
	workload_set_habit(0, WORKLOAD_POLLS);
	workload_set_habit(1, WORKLOAD_POLLS);
	workload_finish();
}

/* As when only large packets are lost, for an MTU that is set wrong. */
RIG_TEST(outages, a_link_that_carries_only_handshakes_is_a_pause, SEEDS)
{
	start(is_connected);
	sim_lose_requests(nodes[0]->verbs, UINT_MAX);
	sim_lose_requests(nodes[1]->verbs, UINT_MAX);
	pass(OUTAGE_MSEC);
	sim_lose_requests(nodes[0]->verbs, 0);
	sim_lose_requests(nodes[1]->verbs, 0);
	workload_finish();
	cr_assert_geq(fewest(resumes), 1);
}

RIG_TEST(outages, a_close_in_an_outage_still_delivers_what_is_queued, SEEDS)
{
	const int who = (int)world_random(2);
	struct bed_op *recvs[40];

	sim_allow_lost_acks();
	rig_open_and_greet(is_connected);
	sim_break_at_call(1 + world_random(30),
			  (struct sim_fault){
				  .context = nodes[world_random(2)]->verbs,
				  .cut = world_random(2) ? 0 : any_direction(),
				  .cut_time = OUTAGE_MSEC * RS_MSEC });
	for (size_t i = 0; i < BED_COUNT(recvs); i++) {
		recvs[i] = bed_recv(nodes[!who], 2000, 1);
		BED_POST(fi_tinject(nodes[who]->ep, bed_pattern(2000, i), 2000,
				    bed_addr(nodes[who], nodes[!who]), 1));
	}
	bed_close(nodes[who]);
	for (size_t i = 0; i < BED_COUNT(recvs); i++)
		bed_received(recvs[i], 2000, i);
	sim_break_at_call(0, (struct sim_fault){ 0 });
}

BED_TEST(outages, an_endpoint_resumes_its_connection_to_itself, SEEDS)
{
	static const size_t lengths[] = { EACH_KIND };
	struct bed_node *self;

	rig_open((struct rig_config){ 0 });
	self = nodes[0];
	bed_transfer(self, self, 8);
	for (size_t i = 0; i < BED_COUNT(lengths); i++) {
		struct bed_op *send = bed_send(self, self, lengths[i], 1, i);

		sim_break(self->verbs);
		bed_received(bed_recv(self, LARGE, 1), lengths[i], i);
		bed_wait(send);
	}
	cr_assert_gt(rig_stats(self)->resumes, 0);
}

static void expect_lines(size_t outages, size_t recoveries)
{
	cr_assert_eq(rig_logged("lost the connection to " SIM_ADDR),
		     2 * outages);
	cr_assert_eq(rig_logged("resumed the connection to " SIM_ADDR),
		     2 * recoveries);
	cr_assert_eq(rig_logged("\n"), 2 * (outages + recoveries),
		     "there are other lines");
	for (int who = 0; who < 2; who++) {
		cr_assert_eq(rig_stats(nodes[who])->outages, outages);
		cr_assert_eq(rig_stats(nodes[who])->resumes, recoveries);
		cr_assert_eq(rig_stats(nodes[who])->connections_failed, 0);
	}
}

RIG_TEST(outages, each_end_logs_one_line_for_an_outage_and_one_for_its_end,
	 SEEDS)
{
	start(is_connected);
	expect_lines(0, 0);
	sim_break(nodes[world_random(2)]->verbs);
	workload_run_for(PAUSE_MSEC);
	expect_lines(1, 1);

	/* This one takes many attempts. */
	cut(SIM_BOTH_WAYS);
	expect_lines(2, 1);
	workload_finish();
	expect_lines(2, 2);
}
