/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/wire.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/handle.h"
#include "test/pool.h"

struct link {
	struct link_params params;
	unsigned int path, era, number;
	int refusal;
	/* In the loop's epoll, and readable after a send while it is armed. */
	int event_fd;
	bool is_armed;
	/* The oldest @held are at the server, and the rest wait for credits. */
	struct message *requests[MAX_DEPTH];
	unsigned int count, held;
	uint64_t passed, allowed, replies;
	uint32_t grant;
	bool is_connected, is_broken, must_repeat;
	/* A turn brings one reply, so that the client acts on each. */
	bool has_just_replied;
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
/* Links of an earlier one are broken. */
static unsigned int era;
static _Atomic uint64_t last_number;
static _Atomic double time_now, next_reply_at;

double __wrap_now(void);
uint64_t __wrap_random_number(void);
int __wrap_sched_yield(void);
__typeof__(epoll_wait) __real_epoll_wait, __wrap_epoll_wait;

double __wrap_now(void)
{
	return time_now;
}

/* So that a seed does the same each time. */
uint64_t __wrap_random_number(void)
{
	return ++last_number * UINT64_C(0x9e3779b97f4a7c15);
}

int __wrap_sched_yield(void)
{
	return 0;
}

int __wrap_epoll_wait(int fd, struct epoll_event *events, int room, int msec)
{
	const double end = time_now + msec / 1e3;
	int count = __real_epoll_wait(fd, events, room, 0);

	if (!count)
		time_now = next_reply_at > time_now ? MIN(end, next_reply_at) :
						      end;
	cr_assert_lt(time_now, 100 * TIMEOUT, "the client never gives up");
	return count;
}

int keeper_start(struct loop *loop)
{
	return 0;
}

void keeper_stop(struct loop *loop)
{
}

int slow_job_start(struct slow_job *job)
{
	job->run(job);
	job->is_started = true;
	timer_set(job->loop, &job->finished, time_now);
	return 0;
}

void slow_job_join(struct slow_job *job)
{
	job->is_started = false;
}

void wire_idle(struct rdmastor *handle, double seconds)
{
	const double end = time_now + seconds;

	loop_lock(handle->loop);
	loop_wait(handle->loop, &(bool){ false }, end);
	loop_unlock(handle->loop);
}

void wire_break(void)
{
	era++;
}

/* libfabric is not linked: its libraries take long to start, in every test. */
const char *fi_strerror(int error)
{
	return strerror(error);
}

void wire_reset(const struct server *server, uint64_t seed)
{
	wire = (struct wire){ .server = server, .can_invalidate = seed % 2 };
	step_count = 0;
	noise = seed;
	time_now = 1;
	next_reply_at = 0;
	last_number = seed;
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

static unsigned int path_of(const char *host)
{
	return host[0] && !host[1] ? (unsigned int)(host[0] - '0') : 0;
}

int fabric_open(struct fabric *fabric, const struct address *address,
		bool is_quiet, struct error *error)
{
	*fabric = (struct fabric){ .name = "the fake" };
	if (!strcmp(address->host, "unknown"))
		return error_set(error, ENXIO, "cannot find the host");
	snprintf(fabric->host, sizeof(fabric->host), "%.9s", address->host);
	if (wire.has_no_port[path_of(fabric->host)])
		return error_set(error, ENETUNREACH, "no RDMA port reaches it");
	fabric->pools = &fake_pools;
	wire.fabrics++;
	return 0;
}

void fabric_close(struct fabric *fabric)
{
	wire.fabrics -= fabric->pools != NULL;
	fabric->pools = NULL;
}

int link_open(struct fabric *fabric, const struct link_params *params,
	      int epoll_fd, struct link **link)
{
	*link = allocate(1, sizeof(**link));
	**link = (struct link){ .params = *params,
				.path = path_of(fabric->host),
				.era = era,
				.event_fd = eventfd(0, EFD_NONBLOCK),
				.refusal = consult_script(CONNECT),
				.allowed = 1,
				.grant = 1 };
	cr_assert(!epoll_ctl(epoll_fd, EPOLL_CTL_ADD, (*link)->event_fd,
			     &(struct epoll_event){ .events = EPOLLIN }));
	(*link)->number = wire.seen[CONNECT];
	(*link)->params.wants_invalidation &= wire.can_invalidate;
	for (size_t i = 0;
	     (*link)->params.wants_invalidation && i < LINK_GREETING_SIZE; i++)
		(*link)->params.greeting.bytes[i] |=
			params->invitation.bytes[i];
	wire.links++;
	return 0;
}

int link_connected(struct link *link, struct greeting *answer)
{
	if (wire.is_cut[link->path])
		return -FI_EAGAIN;
	if (link->refusal)
		return -link->refusal;
	if (wire.server->greet)
		wire.server->greet(answer);
	link->is_connected = true;
	return 0;
}

int link_map(struct link *link, const struct fi_rdmastor_map_attr *attr,
	     struct fi_rdmastor_mapping **mapping)
{
	return link->params.wants_invalidation && !wire.refuses_link_keys ?
		       map_for_link(link->number, attr, mapping) :
		       -FI_EOPNOTSUPP;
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

int link_send(struct link *link, const void *request, size_t len, bool has_more)
{
	struct message *message;

	cr_assert_leq(len, LINK_MAX_REQUEST);
	cr_assert_lt(link->count, MAX_DEPTH);
	message = link->requests[link->count++] = allocate(1, sizeof(*message));
	if (link->is_armed)
		eventfd_write(link->event_fd, 1);
	link->is_armed = false;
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
	struct round_trip exchange = { .greeting = link->params.greeting,
				       .path = link->path };
	unsigned int at = pick(link->held);
	int effect;

	exchange.request = *link->requests[at];
	free(link->requests[at]);
	for (link->count--; at < link->count; at++)
		link->requests[at] = link->requests[at + 1];
	wire.held = link->held--;
	wire.most_held = MAX(wire.most_held, wire.held);

	pool.link = link->number;
	effect = wire.server->serve(&exchange);
	if (effect == INTERRUPT)
		raise(SIGINT);
	if (effect == RESTART)
		wire_break();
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
	while (link->count)
		free(link->requests[--link->count]);
	close(link->event_fd);
	free(link);
	wire.links--;
}

static bool is_broken(const struct link *link)
{
	return link->is_broken || link->era != era;
}

bool link_arm(struct link *link)
{
	if (!link->is_armed)
		eventfd_read(link->event_fd, &(eventfd_t){ 0 });
	link->is_armed = true;
	if (wire.is_cut[link->path])
		return true;
	if (!link->is_connected || is_broken(link) || link->must_repeat)
		return false;
	if (link->reply_at <= time_now)
		return link->reply_at <= 0 && !link->held;
	next_reply_at = link->reply_at;
	return true;
}

ssize_t link_receive(struct link *link, void *reply)
{
	bool has_reply = link->must_repeat || link->reply_at > 0;

	if (link->has_just_replied || wire.is_cut[link->path]) {
		link->has_just_replied = false;
		return -FI_EAGAIN;
	}
	link->must_repeat = false;
	while (!has_reply && !is_broken(link) && link->held)
		has_reply = serve_one(link);
	if (is_broken(link))
		return -FI_ECONNRESET;
	if (!has_reply || link->reply_at > time_now)
		return -FI_EAGAIN;
	link->reply_at = 0;
	link->has_just_replied = true;
	if (link->reply.len > link->params.reply_size) {
		link->is_broken = true;
		return -FI_ETRUNC;
	}
	memcpy(reply, link->reply.words, link->reply.len);
	link->replies++;
	return (ssize_t)link->reply.len;
}
