/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The message sizes that the sections try. */
#include <assert.h>

#include "common/payload.h"
#include "mpi/check.h"

/* Trying all up to here finds the inline limit of any device and header. */
#define DENSE_LIMIT 320

static void add(struct size_list *list, size_t size)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->sizes[i] == size)
			return;
	assert(list->count < FT_ARRAY_SIZE(list->sizes));
	list->sizes[list->count++] = size;
}

static void add_with_neighbours(struct size_list *list, size_t size)
{
	add(list, size - 1);
	add(list, size);
	add(list, size + 1);
}

struct size_list all_sizes(const struct job *job)
{
	size_t limit = job->quick ? FT_MIB : 16 * FT_MIB;
	struct size_list list = { 0 };

	for (size_t size = 0; !job->quick && size <= DENSE_LIMIT; size++)
		add(&list, size);
	for (size_t size = 1; size <= limit; size *= 2)
		add_with_neighbours(&list, size);
	for (size_t i = 0; i < ft_threshold_count; i++)
		add_with_neighbours(&list, ft_thresholds[i]);
	return list;
}

struct size_list some_sizes(void)
{
	struct size_list list = { 0 };

	add(&list, 0);
	add(&list, SMALL_SIZE);
	for (size_t i = 0; i < ft_threshold_count; i++)
		add_with_neighbours(&list, ft_thresholds[i]);
	return list;
}
