/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "progress/peer.h"
#include "sim/verbs.h"

static struct bed_node *self, *home;

static void open_self(const char *port)
{
	self = rig_open_at(port, home->info->domain_attr->data_progress);
	self->away = true;
}

struct bed_node *peer_start(struct bed_node *test_node)
{
	home = test_node;
	peer_notes = bed_zeros(sizeof(*peer_notes));
	open_self(NULL);
	return self;
}

void peer_restart(void)
{
	open_self(rig_port(self));
}

void peer_run(peer_step *step)
{
	self->away = false;
	step(self, home);
	self->away = true;
}

void peer_run_and_stop(peer_step *step)
{
	peer_run(step);
	peer_stop();
}

void peer_stop(void)
{
	sim_thread_kill(sim_context_of(self->verbs)->async.watcher);
}

bool peer_continue(void)
{
	return false;
}

void peer_silence(void)
{
	peer_stop();
	sim_break(self->verbs);
}

void peer_kill(void)
{
	sim_kill(self->verbs);
}
