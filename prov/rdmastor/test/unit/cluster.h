/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Endpoints on the simulated fabric, driven below the libfabric layer. No lock
 * is needed, since threads run only when a test steps.
 */
#ifndef RS_UNIT_CLUSTER_H
#define RS_UNIT_CLUSTER_H

#include <criterion/criterion.h>

#include "base/os.h"
#include "proto/recv.h"
#include "proto/send.h"
#include "rc/rc.h"
#include "sim/sim.h"

struct host {
	struct rs_domain domain;

	struct rs_cq cq;
	struct rs_ep ep;
	struct rs_proto proto;
};

/* A completion, copied out. */
struct outcome {
	struct fi_cq_tagged_entry entry;
	int err;
};

/* Sets FI_RDMASTOR_@name for the hosts that are opened afterwards. */
void set_option(const char *name, unsigned int value);
void set_minimum_credits(void);

struct host *host_open(void);
/* The same, with the transport that @add_iface adds in place of verbs. */
struct host *host_open_on(void (*add_iface)(struct rs_worker *worker));
/* Returns what fi_close() would. */
int host_close(struct host *host);

/* Tagged. Without FI_INJECT in @flags, a send reports its completion. */
int host_send(struct host *from, struct host *to, const void *buf, size_t len,
	      uint64_t tag, uint64_t flags, void *context);
/* With any tag. */
void host_recv(struct host *host, struct host *from, void *buf, size_t len,
	       void *context);

/* The connection that @from would send on, or NULL. */
struct rs_conn *host_conn(struct host *from, struct host *to);
struct rs_rc_iface *host_iface(struct host *host);

bool host_take(struct host *host, struct outcome *outcome);
/* Drives both hosts until @host has a completion. */
struct outcome host_await(struct host *host, struct host *other);
/* Drives both hosts until nothing more happens. */
void hosts_settle(struct host *a, struct host *b);
/* One message, verified and completed at both ends. */
void hosts_transfer(struct host *from, struct host *to, size_t len);

char *make_payload(size_t len, uint64_t seed);
bool is_payload(const char *bytes, size_t len, uint64_t seed);

#endif
