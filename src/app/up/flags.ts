import { INIT_FLAGS } from '../init/flags.js';

const { pool, maxNodes, installation, type, zone, image, endpoint } = INIT_FLAGS;

/** The flags of `up` that answer a question. All but `ports` are also those of `init`. */
export const UP_FLAGS = {
  provisioner: ['<type>', 'what runs the containers: swarm or docker'],
  cloud: ['<type>', 'where to rent machines: hetzner'],
  ports: ['<list>', 'what the firewall opens besides SSH, such as 80,443,5000-5010/udp (default: none)'],
  pool,
  maxNodes,
  installation,
  type,
  zone,
  image: [image[0], 'a Debian 12 image (default: debian-12)'],
  sshKey: ['<name>', 'an SSH key of the project, besides the one that is made'],
  network: ['<name>', 'a private network of the project, in place of a new one'],
  firewall: ['<name>', 'a firewall of the project, besides the one that is made'],
  endpoint,
} as const;

export type UpGiven = Partial<Record<keyof typeof UP_FLAGS, string>>;
