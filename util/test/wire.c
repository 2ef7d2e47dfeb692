/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/wire.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/pipeline.h"

struct link {
	struct link_params params;
	/* The oldest @held are at the server, and the rest wait for credits. */
	struct message *requests[MAX_DEPTH];
	unsigned int count, held;
	uint64_t passed, allowed, replies;
	uint32_t grant;
	bool is_broken, is_interrupted, must_repeat;
	struct message reply;
	/* When a reply that dawdles arrives, or 0. */
	double reply_at;
};

struct wire wire;

static struct step {
	unsigned int operation, first, last;
	int effect;
} steps[8];
static size_t step_count;
static uint64_t noise;
static double time_now;

double __wrap_now(void);
int __wrap_nanosleep(const struct timespec *time, struct timespec *left);

double __wrap_now(void)
{
	return time_now;
}

int __wrap_nanosleep(const struct timespec *time, struct timespec *left)
{
	time_now += (double)time->tv_sec + (double)time->tv_nsec / 1e9;
	cr_assert_lt(time_now, 100 * TIMEOUT, "the client never gives up");
	return 0;
}

/* libfabric is not linked: its libraries take long to start, in every test. */
const char *fi_strerror(int error)
{
	return strerror(error);
}

void wire_reset(const struct server *server, uint64_t seed)
{
	wire = (struct wire){ .server = server };
	step_count = 0;
	noise = seed;
	time_now = 1;
	forget_failure();
}

uint32_t pick(size_t bound)
{
	noise = noise * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)((noise >> 32) * bound >> 32);
}

void script(unsigned int operation, unsigned int first, unsigned int last,
	    int effect)
{
	cr_assert_lt(step_count, ARRAY_SIZE(steps));
	steps[step_count++] = (struct step){ operation, first, last, effect };
}

int consult_script(unsigned int operation)
{
	unsigned int nth = ++wire.seen[operation];

	wire.operation = operation;
	for (const struct step *step = steps; step < steps + step_count; step++)
		if (step->operation == operation && step->first <= nth &&
		    nth <= step->last)
			return step->effect;
	return 0;
}

bool is_carried_out(int effect)
{
	return effect <= 0 && effect != LOSE_REQUEST && effect != RESTART &&
	       effect != IGNORE;
}

int link_open(struct fabric *fabric, const struct link_params *params,
	      struct link **link, struct greeting *answer)
{
	int err = consult_script(CONNECT);

	*answer = (struct greeting){ 0 };
	if (err)
		return -err;
	if (wire.server->greet)
		wire.server->greet(answer);
	*link = allocate(1, sizeof(**link));
	**link = (struct link){ .params = *params, .allowed = 1, .grant = 1 };
	wire.links++;
	return 0;
}

static void pass_requests(struct link *link)
{
	for (; link->held < link->count && link->passed < link->allowed;
	     link->passed++) {
		link->held++;
		/* A damaged reply may have granted anything. */
		cr_assert(link->held <= link->grant || wire.tamper,
			  "%u requests on a grant of %u", link->held,
			  link->grant);
	}
}

int link_send(struct link *link, const void *request, size_t len)
{
	struct message *message;

	cr_assert_leq(len, LINK_MESSAGE_SIZE);
	cr_assert_lt(link->count, MAX_DEPTH);
	message = link->requests[link->count++] = allocate(1, sizeof(*message));
	message->len = len;
	memcpy(message->words, request, len);
	pass_requests(link);
	return 0;
}

int link_allow(struct link *link, uint32_t count)
{
	link->allowed = link->replies + count;
	pass_requests(link);
	return 0;
}

/* Returns whether there is a reply. */
static bool serve_one(struct link *link)
{
	struct exchange exchange = { .greeting = link->params.greeting };
	unsigned int at = pick(link->held);
	int effect;

	exchange.request = *link->requests[at];
	free(link->requests[at]);
	for (link->count--; at < link->count; at++)
		link->requests[at] = link->requests[at + 1];
	wire.held = link->held--;
	wire.most_held = MAX(wire.most_held, wire.held);

	effect = wire.server->serve(&exchange);
	if (effect == INTERRUPT)
		raise(SIGINT);
	link->is_broken = effect == LOSE_REQUEST || effect == LOSE_REPLY ||
			  effect == RESTART;
	if (link->is_broken || effect == IGNORE)
		return false;
	if (wire.tamper)
		wire.tamper(exchange.reply.words, &exchange.reply.len);
	link->must_repeat = effect == ANSWER_TWICE;
	link->reply_at = effect == DAWDLE ? time_now + 0.9 * TIMEOUT : 0;
	link->grant = exchange.grant;
	link->reply = exchange.reply;
	return true;
}

void link_close(struct link *link)
{
	if (!link)
		return;
	/* What was sent is carried out all the same. */
	while (link->is_interrupted && link->held)
		serve_one(link);
	while (link->count)
		free(link->requests[--link->count]);
	free(link);
	wire.links--;
}

ssize_t link_receive(struct link *link, void *reply, double deadline)
{
	bool has_reply = link->must_repeat || link->reply_at > 0;

	link->is_interrupted = check_signals();
	if (link->is_interrupted)
		return -FI_EINTR;
	link->must_repeat = false;
	while (!has_reply && !link->is_broken && link->held)
		has_reply = serve_one(link);
	if (link->is_broken)
		return -FI_ECONNRESET;
	if (!has_reply || link->reply_at > deadline) {
		time_now = MAX(time_now, deadline);
		return -FI_ETIMEDOUT;
	}
	time_now = MAX(time_now, link->reply_at);
	link->reply_at = 0;
	if (link->reply.len > link->params.reply_size) {
		link->is_broken = true;
		return -FI_ETRUNC;
	}
	memcpy(reply, link->reply.words, link->reply.len);
	link->replies++;
	return (ssize_t)link->reply.len;
}
