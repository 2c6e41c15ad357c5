import type { PluginContext } from '../../plugin/plugin.js';
import { type Connection, Service } from './service.js';
import type { Settings } from './settings.js';

type Ec2 = typeof import('@aws-sdk/client-ec2');
type AutoScaling = typeof import('@aws-sdk/client-auto-scaling');
type CloudFormation = typeof import('@aws-sdk/client-cloudformation');
type Eks = typeof import('@aws-sdk/client-eks');
type ClientOptions = Pick<Settings, 'region' | 'endpoint' | 'profile' | 'credentials'> & { maxAttempts: number };

export interface Api {
  ec2: Service<Ec2>;
  autoScaling: Service<AutoScaling>;
  cloudFormation: Service<CloudFormation>;
  eks: Service<Eks>;
}

/** Each SDK is imported when its service is first called. */
export function openApi(settings: Settings, context: PluginContext): Api {
  function service<Sdk>(
    prefix: string,
    load: () => Promise<Sdk>,
    clientOf: (sdk: Sdk) => new (options: ClientOptions) => Connection<Sdk>['client'],
  ): Service<Sdk> {
    const connect = async (): Promise<Connection<Sdk>> => {
      // The warning is about later releases than the pinned ones.
      process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
      const { region, endpoint, profile, credentials } = settings;
      const sdk = await load();
      return { sdk, client: new (clientOf(sdk))({ region, endpoint, profile, credentials, maxAttempts: 1 }) };
    };
    return new Service(prefix, connect, settings, context);
  }

  return {
    ec2: service<Ec2>(
      'ec2',
      () => import('@aws-sdk/client-ec2'),
      (sdk) => sdk.EC2Client,
    ),
    autoScaling: service<AutoScaling>(
      'autoscaling',
      () => import('@aws-sdk/client-auto-scaling'),
      (sdk) => sdk.AutoScalingClient,
    ),
    cloudFormation: service<CloudFormation>(
      'cloudformation',
      () => import('@aws-sdk/client-cloudformation'),
      (sdk) => sdk.CloudFormationClient,
    ),
    eks: service<Eks>(
      'eks',
      () => import('@aws-sdk/client-eks'),
      (sdk) => sdk.EKSClient,
    ),
  };
}
