/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A name is taken from rdma_cm where there is a device, and shared memory then
 * listens at the same one if it can. Otherwise the socket's name is the port.
 */
#include "fi/objects.h"

/* All of the host's addresses, and the wildcard, lead to one socket. */
static int bind_without_device(struct rs_fi_port *port)
{
	union rs_addr own;
	int err = rs_addr_of_host(&own, port->name.sa.sa_family);

	if (err)
		return err;
	if (!rs_addr_is_any(&port->name) &&
	    !rs_addr_replace_local(&port->name, &own))
		return -FI_EADDRNOTAVAIL;
	rs_addr_set_port(&own, rs_addr_port(&port->name));
	err = rs_shm_listener_create(&port->shm, &own, true);
	rs_addr_set_port(&port->name, rs_addr_port(&own));
	return err;
}

static int bind_with_device(struct rs_fi_port *port)
{
	int err;

	rs_ports_replace_loopback(&port->name);
	err = rs_rc_port_bind(&port->rc, &port->name);
	if (!err && port->uses_shm)
		rs_shm_listener_create(&port->shm, &port->name, false);
	return err;
}

int rs_fi_port_bind(struct rs_fi_port *port, const union rs_addr *name)
{
	struct rs_fi_port next = { .uses_device = port->uses_device,
				   .uses_shm = port->uses_shm,
				   .is_bound = true,
				   .name = *name };
	int err;

	if (port->is_bound && !rs_addr_compare(name, &port->name))
		return 0;
	err = port->uses_device ? bind_with_device(&next) :
				  bind_without_device(&next);
	if (err) {
		rs_explain_binding(name, err);
		return err;
	}
	rs_fi_port_close(port);
	*port = next;
	return 0;
}

void rs_fi_port_close(struct rs_fi_port *port)
{
	rs_rc_port_close(&port->rc);
	if (port->shm)
		rs_shm_listener_destroy(port->shm);
	port->shm = NULL;
	port->is_bound = false;
}
