/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A controller's life: Connect, enable, Identify, an I/O queue, and shutdown.
 * The calls may return QUEUE_LOST.
 */
#ifndef UTIL_NVMF_CONTROLLER_H
#define UTIL_NVMF_CONTROLLER_H

#include "nvmf/keepalive.h"

struct host {
	const char *nqn;
	uint8_t id[16];
};

struct controller_params {
	struct fabric *fabric;
	const struct host *host;
	const char *nqn;
	/* Seconds that we wait for an answer. */
	double timeout;
	/* Seconds that the controller waits for us; 0 is for ever. */
	unsigned int keep_alive;
};

struct controller {
	struct controller_params params;
	uint16_t id;
	uint64_t capabilities;
	/* What was written to CC, or 0. */
	uint32_t configuration;
	struct nvme_id_ctrl identity;
	size_t max_transfer;
	struct queue admin, io;
	struct keepalive keepalive;
};

/* Close it even if this fails. */
int controller_open(struct controller *controller,
		    const struct controller_params *params);
/* It can be closed twice, or opened again. */
void controller_close(struct controller *controller);

/* Reads @len bytes with an admin command. Returns the command's status. */
int controller_ask(struct controller *controller, struct command command,
		   void *data, size_t len);
/* The same for Identify, which gives NVME_IDENTIFY_DATA_SIZE bytes. */
int controller_identify(struct controller *controller, uint8_t what,
			uint32_t nsid, void *data);

/*
 * For how many seconds after its host has gone it may still carry out commands.
 * Without a keep-alive timeout that is INFINITY.
 */
double controller_quiesce_time(const struct controller *controller);

/* From here on the admin queue belongs to the keep-alive thread. */
int controller_start_io(struct controller *controller, unsigned int depth);

#endif
