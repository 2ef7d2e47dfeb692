/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Usage: io-threads URL...
 *
 * Uses librdmastor-io as an application does. Each URL gets a thread with a
 * handle of its own, and a range of its own, which it writes from vectors of
 * ordinary memory and reads back. It sleeps only on the descriptor. The
 * library must leave the process's handlers and environment as they were.
 */
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdmastor/io.h>

#define MAX_THREADS 8
#define BLOCK ((size_t)4096)
/* One of a block, and others up to more than a server takes at once. */
#define REQUESTS 4
#define RANGE (600 * BLOCK)

struct worker {
	pthread_t thread;
	const char *url;
	uint64_t offset;
	struct rdmastor *handle;
};

static void await(struct worker *worker, int count)
{
	struct pollfd ready = { rdmastor_fd(worker->handle), POLLIN, 0 };
	struct rdmastor_completion done;

	while (count) {
		if (poll(&ready, 1, -1) != 1)
			err(1, "poll");
		if (!rdmastor_reap(worker->handle, &done, 1, 0))
			continue;
		if (done.status || done.length != (uintptr_t)done.context)
			errx(1, "%s: %s", worker->url,
			     done.status ? done.reason : "a request was short");
		count--;
	}
}

/* Each request's two pieces lie the other way round in memory. */
static void move(struct worker *worker, uint32_t op, char *bytes)
{
	static const size_t blocks[REQUESTS] = { 1, 3, 64, 532 };
	struct rdmastor_request requests[REQUESTS];
	struct iovec pieces[REQUESTS][2];
	size_t at = 0;

	for (size_t i = 0; i < REQUESTS; at += blocks[i++] * BLOCK) {
		const size_t len = blocks[i] * BLOCK, cut = i * 1001;

		pieces[i][0] = (struct iovec){ bytes + at + cut, len - cut };
		pieces[i][1] = (struct iovec){ bytes + at, cut };
		requests[i] = (struct rdmastor_request){
			.op = op,
			.offset = worker->offset + at,
			.iov = pieces[i],
			.iov_count = 2,
			.context = (void *)len,
		};
	}
	if (rdmastor_submit(worker->handle, requests, REQUESTS) != REQUESTS)
		errx(1, "%s: %s", worker->url, rdmastor_error());
	await(worker, REQUESTS);
}

static void *work(void *context)
{
	struct worker *worker = context;
	unsigned int seed = (unsigned int)worker->offset;

	if (rdmastor_open(worker->url, O_RDWR | O_CREAT, 0600, &worker->handle))
		errx(1, "%s: %s", worker->url, rdmastor_error());
	/* The second round's memory is new, and may have the first's addresses.
	 */
	for (int round = 0; round < 2; round++) {
		char *sent = malloc(RANGE), *got = calloc(1, RANGE);

		if (!sent || !got)
			err(1, NULL);
		for (size_t at = 0; at < RANGE; at += 61)
			sent[at] = (char)rand_r(&seed);
		move(worker, RDMASTOR_WRITE, sent);
		move(worker, RDMASTOR_READ, got);
		if (memcmp(sent, got, RANGE) != 0)
			errx(1, "%s: other bytes came back", worker->url);
		free(sent);
		free(got);
	}
	rdmastor_close(worker->handle);
	return NULL;
}

static uint64_t describe_process(void)
{
	struct sigaction action;
	uint64_t sum = 0;

	for (int number = 1; number < SIGRTMIN - 2; number++)
		if (!sigaction(number, NULL, &action))
			sum = sum * 31 + (uintptr_t)action.sa_handler;
	for (char **variable = environ; *variable; variable++)
		sum = sum * 31 + (uintptr_t)*variable;
	return sum;
}

int main(int argc, char **argv)
{
	const uint64_t before = describe_process();
	struct worker workers[MAX_THREADS];
	const int count = argc - 1;

	if (count < 1 || count > MAX_THREADS)
		errx(2, "give 1 to %d URLs", MAX_THREADS);
	for (int i = 0; i < count; i++) {
		workers[i] = (struct worker){ .url = argv[i + 1],
					      .offset = (uint64_t)i * RANGE };
		if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < count; i++)
		pthread_join(workers[i].thread, NULL);
	if (describe_process() != before)
		errx(1, "a handler or the environment has changed");
	return 0;
}
