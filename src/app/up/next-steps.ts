import { shellWord } from '../../util/format.js';
import { DEFAULT_CONFIG_FILE } from '../config/load.js';
import type { NextStep } from '../init/files.js';
import type { Answers } from '../init/interview.js';
import { statePath } from './state.js';

export function commandFor(config: string, command: string): string {
  return `poolscale ${config === DEFAULT_CONFIG_FILE ? '' : `--config ${shellWord(config)} `}${command}`;
}

export function stepsAfterUp(config: string, { provisioner, pool }: Answers, worker = 'MACHINE'): NextStep[] {
  const ssh = `ssh -F ${shellWord(statePath(config, 'ssh_config'))}`;
  const undo = { command: commandFor(config, 'down'), why: 'Undo it all' };
  if (provisioner === 'docker')
    return [
      {
        command: `${ssh} ${worker} docker run -d --name hello --restart always --label poolscale.movable=true -p 80:80 nginx`,
        why: 'Run a container; --ports opens its port',
      },
      {
        command: commandFor(config, 'daemon'),
        why: 'Keep the pool in size, which nothing does until this runs; the dashboard is then at http://127.0.0.1:8420',
      },
      undo,
    ];
  return [
    {
      command: `${ssh} manager docker service create --name hello --constraint node.labels.pool==${pool} -p 80:80 nginx`,
      why: 'Deploy a service; --ports opens its port',
    },
    { command: `${ssh} manager poolscale status`, why: 'See the pool' },
    { command: `${ssh} -N -L 8420:127.0.0.1:8420 manager`, why: 'Reach the dashboard, at http://127.0.0.1:8420' },
    undo,
  ];
}
