/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An nbdkit filter that keeps a client from finishing before a test is ready.
 * The file "allowed" says how many bytes may be read and written in all.
 * Further requests wait, and the file that held= names then shows the limit
 * they met.
 */
#include <errno.h>
#include <inttypes.h>
#include <nbdkit-filter.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOOK_NS 50000000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *held_path;
static uint64_t allowed, passed;

static int configure(nbdkit_next_config *next, nbdkit_backend *backend,
		     const char *key, const char *value)
{
	if (strcmp(key, "held") != 0)
		return next(backend, key, value);
	held_path = value;
	return 0;
}

/* While the test rewrites the file, it is empty. */
static void read_limit(void)
{
	FILE *file = fopen("allowed", "r");
	char line[32];

	if (!file)
		return;
	if (fgets(line, sizeof(line), file))
		allowed = strtoull(line, NULL, 10);
	fclose(file);
}

static void report_hold(void)
{
	static uint64_t reported = UINT64_MAX;
	FILE *file = reported == allowed ? NULL : fopen(held_path, "w");

	if (!file)
		return;
	fprintf(file, "%" PRIu64 "\n", allowed);
	fclose(file);
	reported = allowed;
}

/* The sleep fails once nbdkit is to end. */
static int pass(uint32_t length, int *err)
{
	int status = 0;

	pthread_mutex_lock(&lock);
	while (!status && passed >= allowed) {
		report_hold();
		status = nbdkit_nanosleep(0, LOOK_NS);
		read_limit();
	}
	passed += length;
	pthread_mutex_unlock(&lock);
	if (status)
		*err = ESHUTDOWN;
	return status;
}

static int gated_read(nbdkit_next *next, void *handle, void *buffer,
		      uint32_t length, uint64_t offset, uint32_t flags,
		      int *err)
{
	if (pass(length, err))
		return -1;
	return next->pread(next, buffer, length, offset, flags, err);
}

static int gated_write(nbdkit_next *next, void *handle, const void *buffer,
		       uint32_t length, uint64_t offset, uint32_t flags,
		       int *err)
{
	if (pass(length, err))
		return -1;
	return next->pwrite(next, buffer, length, offset, flags, err);
}

static struct nbdkit_filter filter = {
	.name = "gate",
	.config = configure,
	.pread = gated_read,
	.pwrite = gated_write,
};

struct nbdkit_filter *filter_init(void);
NBDKIT_REGISTER_FILTER(filter)
