/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/plan.h"

#include <stdlib.h>
#include <string.h>

#include "common/payload.h"
#include "common/program.h"

#define LARGEST_OF_ALL (16 * FT_MIB)
/* What a list of sizes may put in one window, and by default in one sample. */
#define SWEEP_WINDOW_BYTES (16 * FT_MIB)
#define SWEEP_SAMPLE_BYTES FT_MIB

/* Where verbs;ofi_rxm stops sending inline, and stops sending in segments. */
static const size_t rxm_thresholds[] = { 192, 128 * FT_KIB, 256 * FT_KIB };

void plan_init(struct plan *plan)
{
	*plan = (struct plan){
		.sizes = { UNSET },
		.size_count = 1,
		.window = UNSET,
		.iterations = UNSET,
		.warm_up = UNSET,
	};
}

static void add_size(struct plan *plan, size_t size)
{
	if (plan->size_count == MAX_SIZES)
		ft_usage_error("-S takes at most %d sizes", MAX_SIZES);
	plan->sizes[plan->size_count++] = size;
}

/* Lowers @next to whichever side of a threshold comes first after @size. */
static size_t stop_at(const size_t *thresholds, size_t count, size_t size,
		      size_t next)
{
	for (size_t i = 0; i < count; i++) {
		size_t stop = thresholds[i] + (thresholds[i] == size);

		if (stop > size && stop < next)
			next = stop;
	}
	return next;
}

static void add_all_sizes(struct plan *plan)
{
	for (size_t size = 0, power = 1; size <= LARGEST_OF_ALL;) {
		size_t next;

		add_size(plan, size);
		if (power == size)
			power *= 2;
		next = stop_at(ft_thresholds, ft_threshold_count, size, power);
		size = stop_at(rxm_thresholds, FT_ARRAY_SIZE(rxm_thresholds),
			       size, next);
	}
}

static void parse_sizes(struct plan *plan, const char *text)
{
	char *copy = memcpy(ft_alloc(strlen(text) + 1, 1), text, strlen(text));

	plan->size_count = 0;
	if (!strcmp(text, "all"))
		add_all_sizes(plan);
	else
		for (char *rest = copy; rest;)
			add_size(plan, ft_parse_number("-S", strsep(&rest, ","),
						       0, 1 << 30));
	free(copy);
}

bool plan_take_option(struct plan *plan, int option, const char *value)
{
	if (option == 'S')
		parse_sizes(plan, value);
	else if (option == 'W')
		plan->window = ft_parse_number("-W", value, 1, 1 << 20);
	else if (option == 'I')
		plan->iterations = ft_parse_number("-I", value, 1, 1 << 30);
	else if (option == 'w')
		plan->warm_up = ft_parse_number("-w", value, 0, 1 << 30);
	else if (option == 'v')
		plan->verify = true;
	else
		return false;
	return true;
}

static void override(size_t *value, size_t given)
{
	if (given != UNSET)
		*value = given;
}

static void limit(size_t *messages, size_t size, size_t bytes)
{
	if (size && *messages > bytes / size)
		*messages = size < bytes ? bytes / size : 1;
}

struct shape plan_shape(const struct plan *plan, struct shape shape,
			size_t size)
{
	override(&shape.size, size);
	override(&shape.window, plan->window);
	if (plan->size_count > 1) {
		limit(&shape.window, shape.size, SWEEP_WINDOW_BYTES);
		limit(&shape.iterations, shape.size, SWEEP_SAMPLE_BYTES);
	}
	override(&shape.iterations, plan->iterations);
	shape.warm_up = plan->warm_up;
	shape.verify = plan->verify;
	return shape;
}
