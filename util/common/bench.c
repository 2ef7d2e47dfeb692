/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/bench.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "common/progress.h"

/* For each buffer. The FMR pool tries its ways, and then makes its aliases. */
#define ROUNDS_FOR_PAGES 6
#define MIN_WARM_UP 32
#define MAX_SAMPLES ((size_t)1 << 20)

struct run {
	const struct bench *bench;
	struct pipeline pipeline;
	uint64_t position, noise;
	/* No byte of the range beyond so many has been written. */
	uint64_t touched;
	uint64_t requests, bytes;
	/* The latest requests' latencies. */
	float *samples;
};

static double processor_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static uint64_t more_noise(uint64_t *noise)
{
	*noise ^= *noise << 13;
	*noise ^= *noise >> 7;
	return *noise ^= *noise << 17;
}

/* Noise, so that a server which compresses has something to store. */
static int fill_buffers(struct pipeline *pipeline)
{
	uint64_t noise = random_number() | 1;
	struct span span;

	for (unsigned int slot = 0; slot < pipeline->pace.depth; slot++) {
		const struct io *io = pipeline_slot(pipeline, slot);

		if (!io)
			return -1;
		buffer_span(&io->buffer, 0,
			    roundup(pipeline->pace.block, sizeof(noise)),
			    &span);
		for (size_t i = 0; i < span.count; i++) {
			uint64_t *words = span.pieces[i].iov_base;
			size_t count = span.pieces[i].iov_len / sizeof(noise);

			while (count--)
				*words++ = more_noise(&noise);
		}
	}
	return 0;
}

/* The requests that follow from one batch of replies share a doorbell. */
static void queue_next(struct run *run, struct io *io)
{
	const struct bench *bench = run->bench;
	const size_t block = run->pipeline.pace.block;
	const uint64_t at = run->noise ? more_noise(&run->noise) %
						 howmany(bench->length, block) *
						 block :
					 run->position;
	const size_t len = (size_t)MIN(block, bench->length - at);

	if (run->pipeline.writes)
		run->touched = MAX(run->touched, at + len);
	run->position = (at + len) % bench->length;
	pipeline_queue(&run->pipeline, io, bench->offset + at, len);
}

static struct io *take_finished(struct run *run)
{
	struct io *io = pipeline_next(&run->pipeline);

	if (!io)
		return NULL;
	run->samples[run->requests++ % MAX_SAMPLES] =
		(float)(now() - io->began);
	run->bytes += io->len;
	progress_add(io->len);
	return io;
}

/* Makes at least @count requests, and goes on until @end. */
static int go(struct run *run, uint64_t count, double end)
{
	struct pipeline *pipeline = &run->pipeline;
	int err = 0;

	run->position = run->requests = run->bytes = 0;
	progress_begin();
	for (uint64_t made = 0; !err && (made < count || now() < end); made++) {
		struct io *io = pipeline->busy < pipeline->pace.depth ?
					pipeline_spare(pipeline) :
					take_finished(run);

		if (io)
			queue_next(run, io);
		err = io ? 0 : -1;
	}
	while (!err && pipeline->busy)
		err = take_finished(run) ? 0 : -1;
	progress_end();
	if (!err && pipeline->writes)
		err = pipeline_flush(pipeline);
	return err == WRITES_LOST ?
		       fail("the server lost writes during the run") :
		       err;
}

static int prepare(struct run *run)
{
	const struct bench *bench = run->bench;
	struct pipeline *pipeline = &run->pipeline;
	const struct pace *pace = &pipeline->pace;
	const unsigned int rounds = bench->has_pages ? ROUNDS_FOR_PAGES : 1;
	const bool writes = pipeline->writes;

	if (bench->fills && (fill_buffers(pipeline) ||
			     go(run, howmany(bench->length, pace->block), 0)))
		return -1;
	if (bench->is_random)
		run->noise = random_number() | 1;
	pipeline_turn(pipeline, bench->volume, false);
	if (go(run, MAX(rounds * pace->depth, MIN_WARM_UP), 0))
		return -1;
	pipeline_turn(pipeline, bench->volume, writes);
	return writes ? fill_buffers(pipeline) : 0;
}

static int ascending(const void *first, const void *second)
{
	float a = *(const float *)first, b = *(const float *)second;

	return (a > b) - (a < b);
}

static int measure(struct run *run, struct bench_result *result)
{
	const struct bench *bench = run->bench;
	double began = now(), processor = processor_time();
	size_t samples;

	if (go(run, MAX(bench->count, 1),
	       bench->count ? 0 : began + bench->seconds))
		return -1;
	*result = (struct bench_result){
		.writes = run->pipeline.writes,
		.pace = run->pipeline.pace,
		.requests = run->requests,
		.bytes = run->bytes,
		.filled = bench->fills ? bench->length : 0,
		.elapsed = now() - began,
		.processor = processor_time() - processor,
	};
	samples = (size_t)MIN(run->requests, MAX_SAMPLES);
	qsort(run->samples, samples, sizeof(*run->samples), ascending);
	result->median = run->samples[samples / 2];
	result->p99 = run->samples[samples * 99 / 100];
	return 0;
}

int bench_run(const struct bench *bench, bool writes,
	      struct bench_result *result)
{
	struct run run = { .bench = bench };
	int err;

	if (!bench->length)
		return fail("there is nothing to measure in an empty range");
	run.samples = allocate(MAX_SAMPLES, sizeof(*run.samples));
	if (!run.samples)
		return -1;
	pipeline_open(&run.pipeline, bench->volume, bench->pace, writes);
	run.pipeline.is_stable = bench->is_stable;
	run.pipeline.has_plain_buffers = !bench->has_pages;
	err = prepare(&run) ? -1 : measure(&run, result);
	if (err && run.touched && bench->volume->stop_waiting) {
		pipeline_salvage(&run.pipeline);
		extend_failure("; %" PRIu64 " bytes from offset %" PRIu64
			       " may have been overwritten",
			       run.touched, bench->offset);
	}
	pipeline_close(&run.pipeline);
	free(run.samples);
	return err;
}
