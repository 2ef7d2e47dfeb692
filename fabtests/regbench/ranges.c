/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "regbench/ranges.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/verbs.h>

#include "common/program.h"
#include "regbench/buffer.h"
#include "regbench/pools.h"

#define WARM_UP_SAMPLES 2
#define SAMPLES 9
/* A prime, so that steps of it reach every range, and in no helpful order. */
#define STRIDE 6173

#define LOCAL_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE)
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct run {
	const struct range_case *shape;
	struct pools pools;
	struct ibv_pd *pd;
	size_t size;
	char **ranges;
	size_t range_count;
	size_t next;
};

static struct ibv_pd *open_verbs(const struct fi_info *info)
{
	const char *name = info->nic ? info->nic->device_attr->name :
				       info->domain_attr->name;
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;
	struct ibv_pd *pd;

	for (size_t i = 0; name && devices && devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), name))
			context = ibv_open_device(devices[i]);
	pd = context ? ibv_alloc_pd(context) : NULL;
	if (!pd)
		ft_fail("cannot open %s with verbs", info->domain_attr->name);
	ibv_free_device_list(devices);
	return pd;
}

static void close_verbs(struct ibv_pd *pd)
{
	struct ibv_context *context = pd->context;

	ibv_dealloc_pd(pd);
	ibv_close_device(context);
}

static void cycle_verbs(const struct run *run, char *range)
{
	struct ibv_mr *region = ibv_reg_mr(run->pd, range, run->size,
					   IBV_ACCESS_LOCAL_WRITE);

	if (!region)
		ft_fail("ibv_reg_mr: %s", strerror(errno));
	ft_check("ibv_dereg_mr", -ibv_dereg_mr(region));
}

static void cycle_region(const struct run *run, char *range, uint64_t access)
{
	struct fid_mr *region;

	ft_check("fi_mr_reg", fi_mr_reg(run->pools.domain, range, run->size,
					access, 0, 0, 0, &region, NULL));
	ft_check("closing a region", fi_close(&region->fid));
}

static void cycle_window(const struct run *run, char *range)
{
	const struct fi_rdmastor_pool_ops *ops = run->pools.ops;
	struct fi_rdmastor_window *window;

	if (!ops)
		ft_fail("%s: only rdmastor has a window pool",
			run->shape->name);
	ft_check("grant", ops->grant(run->pools.domain, range, run->size,
				     REMOTE_ACCESS, &window));
	ft_check("revoke", ops->revoke(window));
}

static void cycle(const struct run *run, char *range)
{
	switch (run->shape->call) {
	case RANGE_VERBS:
		cycle_verbs(run, range);
		break;
	case RANGE_LOCAL:
		cycle_region(run, range, LOCAL_ACCESS);
		break;
	case RANGE_REMOTE:
		cycle_region(run, range, LOCAL_ACCESS | REMOTE_ACCESS);
		break;
	case RANGE_GRANT:
		cycle_window(run, range);
		break;
	}
}

static double take_sample(struct run *run)
{
	size_t entries = run->shape->entries;
	uint64_t start = ft_now_ns();

	for (size_t i = 0; i < run->shape->calls; i++) {
		cycle(run, run->ranges[run->next]);
		run->next = entries ? (run->next + STRIDE) % entries :
				      run->next + 1;
	}
	return (double)(ft_now_ns() - start) / (double)run->shape->calls;
}

static void check_counters(const struct run *run,
			   const struct fi_rdmastor_counters *before,
			   size_t calls)
{
	const struct fi_rdmastor_counters now = pools_counters(&run->pools);
	const struct range_case *shape = run->shape;
	size_t hits = shape->entries ? calls : 0;

	if (!run->pools.ops || shape->call == RANGE_VERBS)
		return;
	pools_expect(shape->name, "hits", now.cache_hits - before->cache_hits,
		     hits);
	pools_expect(shape->name, "misses",
		     now.cache_misses - before->cache_misses, calls - hits);
	pools_expect(shape->name, "cached ranges", now.cache_entries,
		     run->range_count);
	pools_expect(shape->name, "window grants",
		     now.window_grants - before->window_grants,
		     shape->call == RANGE_LOCAL ? 0 : calls);
}

double range_measure(const struct range_case *shape,
		     const struct ft_endpoint_options *options)
{
	double samples[WARM_UP_SAMPLES + SAMPLES];
	size_t calls = FT_ARRAY_SIZE(samples) * shape->calls;
	struct run run = {
		.shape = shape,
		.size = shape->size ? shape->size : buffer_page_size(),
		.range_count = shape->entries ? shape->entries : calls,
	};
	struct fi_rdmastor_counters before;
	struct ft_endpoint endpoint;

	/* A new domain, so that its cache holds this case's ranges alone. */
	ft_endpoint_open(&endpoint, options);
	run.pools = pools_open(endpoint.domain);
	if (shape->call == RANGE_VERBS)
		run.pd = open_verbs(endpoint.info);
	run.ranges = ft_alloc(run.range_count, sizeof(*run.ranges));
	for (size_t i = 0; i < run.range_count; i++)
		run.ranges[i] = buffer_map(run.size);
	for (size_t i = 0; i < shape->entries; i++)
		cycle(&run, run.ranges[i]);

	before = pools_counters(&run.pools);
	for (size_t i = 0; i < FT_ARRAY_SIZE(samples); i++)
		samples[i] = take_sample(&run);
	check_counters(&run, &before, calls);

	if (run.pd)
		close_verbs(run.pd);
	ft_endpoint_close(&endpoint);
	for (size_t i = 0; i < run.range_count; i++)
		buffer_unmap(run.ranges[i], run.size);
	free(run.ranges);
	return ft_median(samples + WARM_UP_SAMPLES, SAMPLES);
}
