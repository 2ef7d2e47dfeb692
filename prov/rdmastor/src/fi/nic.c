/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* An fi_info's description of its port. libfabric copies and frees it by call.
 */
#include <stdio.h>

#include "fi/objects.h"

/* One allocation, so that a copy is the same port described again. */
struct nic {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
	struct rs_port port;
	struct rs_addr_text address;
	char vendor_id[16];
	char device_id[16];
	char revision[16];
};

static int nic_close(struct fid *fid)
{
	free(rs_container_of(fid, struct nic, fid.fid));
	return 0;
}

static int nic_control(struct fid *fid, int command, void *arg)
{
	struct fid_nic **copy = arg;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	*copy = rs_fi_nic_create(
		&rs_container_of(fid, struct nic, fid.fid)->port);
	return *copy ? 0 : -FI_ENOMEM;
}

/* Appends, as the YAML that fi_tostr() has begun. */
static int nic_tostr(const struct fid *fid, char *buf, size_t len)
{
	const struct nic *nic = rs_container_of(fid, struct nic, fid.fid);
	size_t used = strnlen(buf, len);

	snprintf(buf + used, len - used,
		 "    nic:\n"
		 "        fi_device_attr:\n"
		 "            name: %s\n"
		 "            device_id: %s\n"
		 "            vendor_id: %s\n"
		 "            firmware: %s\n"
		 "        fi_link_attr:\n"
		 "            address: %s\n"
		 "            mtu: %zu\n"
		 "            speed: %zu\n"
		 "            network_type: %s\n",
		 nic->device.name, nic->device_id, nic->vendor_id,
		 nic->device.firmware, nic->link.address, nic->link.mtu,
		 nic->link.speed, nic->link.network_type);
	return 0;
}

static struct fi_ops nic_ops = {
	.size = sizeof(struct fi_ops),
	.close = nic_close,
	.control = nic_control,
	.tostr = nic_tostr,
	RS_UNSUPPORTED(fi_ops, bind),
	RS_UNSUPPORTED(fi_ops, ops_open),
	RS_UNSUPPORTED(fi_ops, ops_set),
};

struct fid_nic *rs_fi_nic_create(const struct rs_port *port)
{
	struct nic *nic = calloc(1, sizeof(*nic));

	if (!nic)
		return NULL;
	nic->port = *port;
	nic->address = rs_addr_format_host(&port->addr);
	snprintf(nic->vendor_id, sizeof(nic->vendor_id), "0x%04x",
		 port->vendor_id);
	snprintf(nic->device_id, sizeof(nic->device_id), "0x%04x",
		 port->part_id);
	snprintf(nic->revision, sizeof(nic->revision), "%u", port->revision);

	nic->device = (struct fi_device_attr){ .name = nic->port.device,
					       .device_id = nic->device_id,
					       .device_version = nic->revision,
					       .vendor_id = nic->vendor_id,
					       .firmware = nic->port.firmware };
	nic->link = (struct fi_link_attr){
		.address = nic->address.text,
		.mtu = port->mtu,
		.speed = port->bits_per_second,
		.state = FI_LINK_UP,
		.network_type = port->ethernet ? "Ethernet" : "InfiniBand",
	};
	nic->fid = (struct fid_nic){ .fid = { FI_CLASS_NIC, NULL, &nic_ops },
				     .device_attr = &nic->device,
				     .bus_attr = &nic->bus,
				     .link_attr = &nic->link };
	return &nic->fid;
}
