/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "storage/trial.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/program.h"

#define PATIENCE (60 * FT_NS_PER_S)

struct run {
	struct rig *rig;
	const struct trial *trial;
	struct span before;

	/* The server's threads start the stalls. This guards all below. */
	pthread_mutex_t lock;
	bool stalling;
	/* From the first victim's stall until the last one's has lasted. */
	struct span during;
	uint64_t completed_at_stall;
};

static uint64_t completed(const struct rig *rig)
{
	uint64_t sum = 0;

	for (uint32_t i = 0; i < rig->threads; i++)
		sum += server_completed_by(rig->server, i);
	return sum;
}

static double rate(uint64_t count, struct span span)
{
	return (double)count * FT_NS_PER_S / (double)(span.end - span.start);
}

static void run_for(struct rig *rig, uint64_t time)
{
	for (uint64_t end = rig->now() + time; rig->now() < end;)
		rig->turn(rig);
}

static void turn_until(struct rig *rig, uint64_t deadline, const char *what)
{
	if (rig->now() > deadline)
		ft_fail("waited in vain for %s", what);
	rig->turn(rig);
}

/* Runs until every client has finished a round after the present moment. */
static void await_rounds(struct rig *rig, uint64_t period)
{
	uint64_t start = rig->now();

	for (uint32_t i = 0; i < rig->client_count; i++)
		while (history_latest(&rig->clients[i].history) <= start)
			turn_until(rig, start + period + PATIENCE,
				   "every client to be served");
}

static void drain(struct rig *rig)
{
	uint64_t deadline = rig->now() + PATIENCE;

	for (uint32_t i = 0; i < rig->client_count; i++)
		rig->clients[i].plan.depth = 0;
	for (uint32_t i = 0; i < rig->client_count; i++)
		while (rig->clients[i].unanswered)
			turn_until(rig, deadline, "the last replies");
	while (server_load(rig->server).requests)
		turn_until(rig, deadline, "the server's last READs to end");
}

static void start_clients(struct rig *rig, const struct trial *trial)
{
	uint64_t now = rig->now();

	for (uint32_t i = 0; i < rig->client_count; i++) {
		history_clear(&rig->clients[i].history);
		rig->clients[i].plan = (struct client_plan){
			.depth = i < trial->victims ? trial->victim_depth :
						      trial->depth,
			.period = trial->period,
			.next_start = now +
				      trial->period * i / rig->client_count,
		};
	}
}

static void extend_stall(struct run *run)
{
	uint64_t now = run->rig->now();

	if (!run->during.end) {
		run->during.start = now;
		run->completed_at_stall = completed(run->rig);
	}
	run->during.end = now + run->trial->stall;
}

static void stall_client(void *arg, uint32_t client)
{
	struct run *run = arg;
	struct rig *rig = run->rig;

	pthread_mutex_lock(&run->lock);
	if (run->stalling && !rig->clients[client].frozen) {
		rig->clients[client].frozen = true;
		rig->stall(rig, client);
		extend_stall(run);
	}
	pthread_mutex_unlock(&run->lock);
}

static void begin_stall(struct run *run)
{
	pthread_mutex_lock(&run->lock);
	run->stalling = true;
	if (!run->trial->victims)
		extend_stall(run);
	pthread_mutex_unlock(&run->lock);
	for (uint32_t i = 0; i < run->trial->victims; i++) {
		run->rig->clients[i].plan.doomed = true;
		run->rig->clients[i].plan.may_fail = true;
	}
}

static bool stall_goes_on(struct run *run)
{
	bool stalling;

	pthread_mutex_lock(&run->lock);
	stalling = !run->during.end || run->rig->now() < run->during.end;
	run->stalling = stalling;
	pthread_mutex_unlock(&run->lock);
	return stalling;
}

/* Runs until every client is served again. */
static void recover(struct run *run, struct outcome *outcome)
{
	struct rig *rig = run->rig;
	bool *stalled = ft_alloc(run->trial->victims, sizeof(*stalled));

	for (uint32_t i = 0; i < run->trial->victims; i++) {
		stalled[i] = rig->clients[i].frozen;
		if (!stalled[i])
			continue;
		rig->resume(rig, i);
		rig->clients[i].frozen = false;
		client_abandon_round(&rig->clients[i]);
	}
	await_rounds(rig, run->trial->period);
	drain(rig);

	for (uint32_t i = 0; i < run->trial->victims; i++) {
		uint64_t time = server_longest_doomed_read(rig->server, i);

		if (stalled[i] && (!outcome->stalled_clients++ ||
				   time < outcome->outstanding))
			outcome->outstanding = time;
	}
	free(stalled);
}

static void compare_others(const struct run *run, struct outcome *outcome)
{
	const struct client *others = run->rig->clients + run->trial->victims;
	size_t count = run->rig->client_count - run->trial->victims;
	double *shares = ft_alloc(count, sizeof(*shares));

	for (size_t i = 0; i < count; i++) {
		const struct history *history = &others[i].history;
		uint64_t gap = history_longest_gap(history, run->during);

		shares[i] = history_rate(history, run->during) /
			    history_rate(history, run->before);
		if (gap > outcome->longest_gap)
			outcome->longest_gap = gap;
	}
	outcome->median_share = ft_median(shares, count);
	outcome->least_share = shares[0];
	free(shares);
}

struct outcome trial_run(struct rig *rig, const struct trial *trial)
{
	struct run run = { .rig = rig,
			   .trial = trial,
			   .lock = PTHREAD_MUTEX_INITIALIZER };
	struct outcome outcome = { 0 };
	uint64_t count, deadline;

	server_begin(rig->server, trial->mode, stall_client, &run);
	start_clients(rig, trial);
	await_rounds(rig, trial->period);
	run_for(rig, trial->warm_up);

	run.before.start = rig->now();
	count = completed(rig);
	run_for(rig, trial->before);
	run.before.end = rig->now();
	outcome.rate_before = rate(completed(rig) - count, run.before);

	deadline = rig->now() + trial->period + trial->stall + PATIENCE;
	begin_stall(&run);
	while (stall_goes_on(&run))
		turn_until(rig, deadline, "a client to stall");
	outcome.rate_during = rate(completed(rig) - run.completed_at_stall,
				   run.during);
	outcome.stalled_reads = server_load(rig->server).doomed_reads;

	recover(&run, &outcome);
	compare_others(&run, &outcome);
	server_begin(rig->server, trial->mode, NULL, NULL);
	return outcome;
}

void trial_run_single(struct rig *rig, enum server_mode mode, uint64_t time)
{
	server_begin(rig->server, mode, NULL, NULL);
	rig->clients[0].plan =
		(struct client_plan){ .depth = CLIENT_MAX_DEPTH };
	run_for(rig, time);
	drain(rig);
}
