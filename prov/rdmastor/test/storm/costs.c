/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Measures what the storm's administrator is given: the CPU time that a real
 * OpenSM spends on a query, and on a table. A busy machine hardly changes that,
 * as it does the time that passes.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/os.h"
#include "hw/sa.h"

#define QUERIES 20000
#define TABLES 200
/* Enough that OpenSM always has work, as in a storm. */
#define OUTSTANDING 32
#define PATIENCE_MSEC 10000

static const char usage[] =
	"Usage: sa-costs PID HOSTS\n"
	"\n"
	"Prints the CPU time that the OpenSM with this PID spends on a path query\n"
	"and on a table. It is meant for a subnet of HOSTS hosts on ibsim, where\n"
	"the GID of host N is fe80::10:2N+1.\n";

struct probe {
	struct rs_sa_port port;
	struct rs_sa sa;
	clockid_t clock;
	unsigned long hosts;
};

static void die(const char *why)
{
	fprintf(stderr, "sa-costs: %s\n", why);
	exit(1);
}

static double cpu_usec(const struct probe *probe)
{
	struct timespec time;

	if (clock_gettime(probe->clock, &time))
		die("OpenSM has gone");
	return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static void ask(struct probe *probe, uint32_t id, bool is_table)
{
	struct rs_path_key key = { .sgid = probe->port.gid,
				   .pkey = probe->port.pkey };

	if (!is_table) {
		key.dgid = key.sgid;
		key.dgid.global.interface_id =
			htobe64(0x100001 + 2 * (id % probe->hosts));
	}
	if (rs_sa_ask(&probe->sa, &key, id, PATIENCE_MSEC))
		die("cannot send a query");
}

static void await_answer(struct probe *probe)
{
	uint64_t deadline = rs_now() + PATIENCE_MSEC * RS_MSEC;
	struct rs_sa_answer answer;

	while (!rs_sa_next_answer(&probe->sa, &answer)) {
		if (rs_now() > deadline)
			die("no answer");
		rs_sa_await(&probe->sa, PATIENCE_MSEC);
	}
	if (answer.status != RS_SA_ANSWERED)
		die("a query found no path: check HOSTS");
}

static double usec_each(struct probe *probe, uint32_t count, bool is_table)
{
	double before = cpu_usec(probe);

	for (uint32_t i = 0; i < count + OUTSTANDING; i++) {
		if (i >= OUTSTANDING)
			await_answer(probe);
		if (i < count)
			ask(probe, i + 1, is_table);
	}
	return (cpu_usec(probe) - before) / count;
}

int main(int argc, char **argv)
{
	bool wants_help = argc == 2 && !strcmp(argv[1], "--help");
	struct probe probe = { .hosts = argc == 3 ? strtoul(argv[2], NULL, 10) :
						    0 };
	double query, table;

	if (!probe.hosts) {
		fputs(usage, wants_help ? stdout : stderr);
		return wants_help ? 0 : 2;
	}
	if (clock_getcpuclockid((pid_t)strtol(argv[1], NULL, 10), &probe.clock))
		die("no such process");
	if (rs_sa_query_port(&probe.port, NULL, 0) ||
	    rs_sa_open(&probe.sa, &probe.port))
		die("cannot open umad");
	query = usec_each(&probe, QUERIES, false);
	table = usec_each(&probe, TABLES, true);
	printf("hosts=%lu query_usec=%.1f table_usec=%.0f record_usec=%.2f\n",
	       probe.hosts, query, table,
	       (table - query) / (double)probe.hosts);
	rs_sa_close(&probe.sa);
	return 0;
}
