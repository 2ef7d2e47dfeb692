/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/report.h"

#include <stdio.h>

#include "common/meter.h"

void report_heading(enum format format, const struct fi_info *info)
{
	if (format == JSON)
		return;
	printf("# %s on %s%s%s\n", info->fabric_attr->prov_name,
	       info->domain_attr->name,
	       info->ep_attr->type == FI_EP_MSG ? ", connected" : "",
	       info->caps & FI_TAGGED ? "" : ", untagged");
	printf("%-8s %10s %7s %12s %10s", "# case", "bytes", "window",
	       "ns/message", "MB/s");
	if (format == WIDE_TABLE)
		printf(" %10s %10s %10s %10s", "p50", "p90", "p99", "max");
	if (format == WIDE_TABLE && ft_meter_counts())
		printf(" %10s", "user");
	putchar('\n');
	fflush(stdout);
}

static double mb_per_s(const struct shape *shape, const struct result *result)
{
	return result->ns > 0 ? (double)shape->size * 1e3 / result->ns : 0;
}

static void print_row(bool wide, const struct shape *shape,
		      const struct result *result)
{
	printf("%-8s %10zu %7zu", shape->name, shape->size, shape->window);
	if (result->unsupported) {
		printf("  unsupported: %s\n", result->unsupported);
		return;
	}
	if (result->timed)
		printf(" %12.0f %10.1f", result->ns, mb_per_s(shape, result));
	else
		printf("  %.0f bytes for each of", result->bytes_per_peer);
	if (result->timed && wide)
		printf(" %10.0f %10.0f %10.0f %10.0f", result->p50, result->p90,
		       result->p99, result->max);
	if (result->timed && wide && ft_meter_counts())
		printf(" %10.0f", result->user);
	if (shape->peers)
		printf("%s %zu peers", result->timed ? " " : "", shape->peers);
	if (shape->posted)
		printf("  %zu posted", shape->posted);
	putchar('\n');
}

/* No string here has a character that JSON would have to escape. */
static void print_object(const struct fi_info *info, const struct shape *shape,
			 const struct result *result)
{
	printf("{\"provider\": \"%s\", \"case\": \"%s\", \"bytes\": %zu, \"window\": %zu",
	       info->fabric_attr->prov_name, shape->name, shape->size,
	       shape->window);
	if (result->unsupported)
		printf(", \"unsupported\": \"%s\"", result->unsupported);
	else if (result->timed)
		printf(", \"ns\": %.1f, \"p50\": %.1f, \"p90\": %.1f, \"p99\": %.1f, \"max\": %.1f, \"mb_per_s\": %.1f",
		       result->ns, result->p50, result->p90, result->p99,
		       result->max, mb_per_s(shape, result));
	else
		printf(", \"bytes_per_peer\": %.0f", result->bytes_per_peer);
	if (result->timed && ft_meter_counts())
		printf(", \"user\": %.1f", result->user);
	if (shape->peers)
		printf(", \"peers\": %zu", shape->peers);
	if (shape->posted)
		printf(", \"posted\": %zu", shape->posted);
	printf(", \"endpoint\": \"%s\", \"tagged\": %s}\n",
	       info->ep_attr->type == FI_EP_MSG ? "msg" : "rdm",
	       info->caps & FI_TAGGED ? "true" : "false");
}

void report(enum format format, const struct fi_info *info,
	    const struct shape *shape, const struct result *result)
{
	if (format == JSON)
		print_object(info, shape, result);
	else
		print_row(format == WIDE_TABLE, shape, result);
	fflush(stdout);
}
