/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The cases with many peers. */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/messages.h"
#include "common/program.h"

/* The first peers also pay for what an endpoint sets up on first use. */
#define FIRST_PEERS 4

struct result case_fanin(struct rig *rig, const struct shape *shape)
{
	struct result result;
	struct run run;

	if (!rig->links)
		for (size_t i = 0; i < shape->peers; i++)
			link_establish(rig, rig_add_peer(rig), rig->server);
	run_open(&run, rig, shape, shape->peers);
	result = measure(&run, window_fanin, shape->peers);
	run_close(&run);
	return result;
}

/* Opening the peer's endpoint and passing the names are not part of it. */
static struct ft_reading connect_peer(struct rig *rig,
				      const struct shape *shape)
{
	struct link *link = link_open(rig, rig_add_peer(rig), rig->server);
	struct ft_reading reading;
	struct run run;

	run_open(&run, rig, shape, 1);
	reading = ft_meter_read();
	link_connect(rig, link);
	window_confirmed(&run);
	reading = ft_meter_since(reading);
	run_close(&run);
	return reading;
}

struct result case_connect(struct rig *rig, const struct shape *shape)
{
	size_t warm_up = shape->warm_up == UNSET ? WARM_UP_SAMPLES :
						   shape->warm_up;
	size_t count = SAMPLES * shape->iterations;
	struct ft_reading *readings = ft_alloc(count, sizeof(*readings));
	struct result result;

	while (warm_up--)
		connect_peer(rig, shape);
	for (size_t i = 0; i < count; i++)
		readings[i] = connect_peer(rig, shape);
	result = summarise(readings, count, 1);
	free(readings);
	return result;
}

/* Messages go both ways, so that the two really are connected. */
static void greet(struct rig *rig, const struct shape *shape, struct side *peer,
		  struct side *host)
{
	struct run run;

	link_establish(rig, peer, host);
	run_open(&run, rig, shape, 1);
	window_duplex(&run);
	run_close(&run);
}

/* statm would do, but its counts lag on a machine with many processors. */
static double resident_bytes(void)
{
	static const char path[] = "/proc/self/smaps_rollup", key[] = "Rss:";
	FILE *file = fopen(path, "re");
	double kib = 0;
	char line[256];

	if (!file)
		ft_fail("%s: %s", path, strerror(errno));
	/* Free memory that stayed resident would hide some of the growth. */
	malloc_trim(0);
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, key, strlen(key)))
			kib = strtod(line + strlen(key), NULL);
	fclose(file);
	if (kib <= 0)
		ft_fail("%s gives no resident size", path);
	return kib * FT_KIB;
}

static double grow(struct rig *rig, const struct shape *shape, size_t peers)
{
	double bytes;

	while (peers--)
		greet(rig, shape, rig_add_peer(rig), rig->server);
	bytes = resident_bytes();
	control_share(rig->control, SERVER, &bytes, sizeof(bytes));
	return bytes;
}

/* The server has a process to itself even with --one-thread; see main.c. */
struct result case_memory(struct rig *rig, const struct shape *shape)
{
	double before = grow(rig, shape, FIRST_PEERS);
	double after = grow(rig, shape, shape->peers);

	return (struct result){
		.bytes_per_peer = (after - before) / (double)shape->peers,
	};
}

/*
 * Every peer is connected to both the sender and the receiver. It has a
 * completion queue of its own, which nobody polls after its greeting.
 */
struct result case_idle(struct rig *rig, const struct shape *shape)
{
	struct shape greeting = *shape;

	greeting.size = 64;
	greeting.window = 1;
	if (!rig->links) {
		struct side *client = rig_add_client(rig);

		for (size_t i = 0; i < shape->peers; i++) {
			struct side *peer = rig_add_peer(rig);

			greet(rig, &greeting, peer, rig->server);
			greet(rig, &greeting, peer, client);
		}
		link_establish(rig, client, rig->server);
		/* The peers' own timers take a while to find them idle. */
		sleep(1);
	}
	return case_stream(rig, shape);
}
