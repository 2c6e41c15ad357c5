import type { z } from 'zod';
import type { Connection } from './api.js';
import { gitea, giteaSchema } from './gitea.js';
import { github, githubSchema } from './github.js';
import { gitlab, gitlabSchema } from './gitlab.js';
import type { CiService } from './service.js';
import { woodpecker, woodpeckerSchema } from './woodpecker.js';

/** The keys of a `demand` entry that name a CI service. */
export const presetFields = {
  github: githubSchema.optional(),
  gitlab: gitlabSchema.optional(),
  woodpecker: woodpeckerSchema.optional(),
  gitea: giteaSchema.optional(),
};

type Presets = z.output<z.ZodObject<typeof presetFields>>;

export function serviceOf(presets: Presets, connection: Connection): CiService | undefined {
  if (presets.github) return github(presets.github, connection);
  if (presets.gitlab) return gitlab(presets.gitlab, connection);
  if (presets.woodpecker) return woodpecker(presets.woodpecker, connection);
  return presets.gitea && gitea(presets.gitea, connection);
}

export function presetIn({ github, gitlab, woodpecker, gitea }: Presets): { url: string; token: string } | undefined {
  return github ?? gitlab ?? woodpecker ?? gitea;
}
