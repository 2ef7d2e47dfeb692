/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "common/harness.h"

static const uint64_t never_counted;
static const volatile uint64_t *user_count;

uint64_t ft_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * FT_NS_PER_S + (uint64_t)now.tv_nsec;
}

static const volatile uint64_t *map_count(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *count = MAP_FAILED;
	struct stat file;

	if (fd >= 0 && !fstat(fd, &file)) {
		ft_expect(file.st_size >= (off_t)sizeof(*user_count),
			  "RS_USER_COUNTER=%s is too short for a count", path);
		count = mmap(NULL, sizeof(*user_count), PROT_READ, MAP_SHARED,
			     fd, 0);
	}
	if (count == MAP_FAILED)
		ft_fail("RS_USER_COUNTER=%s: %s", path, strerror(errno));
	close(fd);
	return count;
}

bool ft_meter_counts(void)
{
	if (!user_count) {
		const char *path = getenv("RS_USER_COUNTER");

		user_count = path && *path ? map_count(path) : &never_counted;
	}
	return user_count != &never_counted;
}

struct ft_reading ft_meter_read(void)
{
	if (!user_count)
		ft_meter_counts();
	return (struct ft_reading){ ft_now_ns(), *user_count };
}

struct ft_reading ft_meter_since(struct ft_reading start)
{
	struct ft_reading now = ft_meter_read();

	return (struct ft_reading){ now.ns - start.ns, now.user - start.user };
}

static int compare_samples(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double ft_median(double *samples, size_t count)
{
	qsort(samples, count, sizeof(*samples), compare_samples);
	return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

/* By the nearest rank, so it is a value that was seen. */
static double percentile(const double *sorted, size_t count, size_t percent)
{
	return sorted[(count * percent + 99) / 100 - 1];
}

struct ft_cost ft_summarise(const struct ft_reading *readings, size_t count,
			    size_t operations)
{
	double *values = ft_alloc(count, sizeof(*values));
	struct ft_cost cost;

	for (size_t i = 0; i < count; i++)
		values[i] = (double)readings[i].user / (double)operations;
	cost.user = ft_median(values, count);
	for (size_t i = 0; i < count; i++)
		values[i] = (double)readings[i].ns / (double)operations;
	cost.ns = ft_median(values, count);
	cost.p50 = percentile(values, count, 50);
	cost.p90 = percentile(values, count, 90);
	cost.p99 = percentile(values, count, 99);
	cost.max = values[count - 1];
	free(values);
	return cost;
}

struct ft_cost ft_sample(void (*work)(void), size_t samples, size_t calls,
			 size_t operations)
{
	struct ft_reading *readings = ft_alloc(samples, sizeof(*readings));
	struct ft_cost cost;

	for (size_t i = 0; i < samples; i++) {
		struct ft_reading start = ft_meter_read();

		for (size_t left = calls; left; left--)
			work();
		readings[i] = ft_meter_since(start);
	}
	cost = ft_summarise(readings, samples, calls * operations);
	free(readings);
	return cost;
}
