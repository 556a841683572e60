AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: icepress compacts and vacuums Apache Iceberg tables in Glue and S3.

Metadata:
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: {default: Tables}
        Parameters: [Tables, DataBucket, DataPrefix, KmsKeyArn]
      - Label: {default: Vacuum}
        Parameters: [VacuumEngine, AthenaWorkGroup, AthenaOutputBucket, AthenaOutputPrefix]
      - Label: {default: Running}
        Parameters: [ScheduleExpression, AlarmTopicArn, MemorySize, Architecture]

# The patterns also keep wildcards, quotes and policy variables out of the policies and the schedule's input.
Parameters:
  Tables:
    Type: CommaDelimitedList
    Description: The Glue tables to maintain, as db.name, separated by commas. The stack can change no other.
    AllowedPattern: "[a-z0-9_-]{1,255}\\.[a-z0-9_-]{1,255}"
    ConstraintDescription: must be a list such as sales.orders,sales.refunds, in lower case as Glue stores names
  DataBucket:
    Type: String
    Description: The S3 bucket that holds the tables.
    AllowedPattern: "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"
    ConstraintDescription: must be a bucket's name, without s3:// or a path
  DataPrefix:
    Type: String
    Default: ""
    Description: The folder of DataBucket that holds the tables, such as warehouse. Empty means the whole bucket.
    AllowedPattern: "(/?[^/*?$]+(/[^/*?$]+)*/?)?"
    ConstraintDescription: must be a folder such as lake/warehouse, with no wildcard, dollar sign or double slash
  KmsKeyArn:
    Type: String
    Default: ""
    Description: The KMS key that encrypts the tables' files, if there is one. New files are written with it.
    AllowedPattern: "(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[A-Za-z0-9-]+)?"
    ConstraintDescription: must be the ARN of a key, not of an alias
  VacuumEngine:
    Type: String
    Default: native
    AllowedValues: [native, athena]
    Description: What expires snapshots and removes orphans, unless a run's input says otherwise. athena runs its VACUUM.
  AthenaWorkGroup:
    Type: String
    Default: ""
    Description: The Athena workgroup that runs VACUUM, on engine version 3. Empty means that the stack makes its own.
    AllowedPattern: "[A-Za-z0-9._-]{0,128}"
    ConstraintDescription: must be a workgroup's name
  AthenaOutputBucket:
    Type: String
    Default: ""
    Description: The bucket for Athena's query results. Leave it empty for the stack's own workgroup or managed results.
    AllowedPattern: "([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])?"
    ConstraintDescription: must be a bucket's name, without s3:// or a path
  AthenaOutputPrefix:
    Type: String
    Default: ""
    Description: The folder of AthenaOutputBucket for query results. Empty means the top of the bucket.
    AllowedPattern: "(/?[^/*?$]+(/[^/*?$]+)*/?)?"
    ConstraintDescription: must be a folder such as athena/results, with no wildcard, dollar sign or double slash
  ScheduleExpression:
    Type: String
    Default: rate(1 hour)
    Description: When to maintain the tables, as rate(...) or cron(...) in UTC. Empty means only when started by hand.
    AllowedPattern: "((rate|cron)\\(.+\\))?"
    ConstraintDescription: must be an expression such as rate(1 hour) or cron(0 3 * * ? *)
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic to notify when a run fails or times out.
    AllowedPattern: "(arn:[a-z-]+:sns:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9_-]+)?"
    ConstraintDescription: must be the ARN of a standard SNS topic
  MemorySize:
    Type: Number
    Default: 3008
    MinValue: 512
    MaxValue: 10240
    Description: Megabytes of memory for each function. Lambda gives CPU in proportion.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: The functions' processor. infra/deploy builds for it.

Rules:
  AthenaOutputPrefixNeedsItsBucket:
    RuleCondition: !Not [!Equals [!Ref AthenaOutputPrefix, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref AthenaOutputBucket, ""]]
        AssertDescription: AthenaOutputPrefix needs AthenaOutputBucket.

Conditions:
  HasKmsKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasAthenaOutput: !Not [!Equals [!Ref AthenaOutputBucket, ""]]
  HasSchedule: !Not [!Equals [!Ref ScheduleExpression, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  OwnsWorkGroup: !Equals [!Ref AthenaWorkGroup, ""]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: !Ref MemorySize
    Timeout: 900
    Environment:
      Variables:
        ICEPRESS_STATE: !Sub s3://${StateBucket}
        ICEPRESS_KMS_KEY: !Ref KmsKeyArn

# Two idioms recur in the policies, because CloudFormation has no string replacement:
#   !Join [/, !Split [//, ...]] drops the extra slash left by a prefix that is empty or typed with slashes.
#   The Glue resources turn each db.name into table/db/name. A Join's delimiter must be a literal, so these ARNs
#   leave partition, Region and account open. Glue also checks the catalog's ARN, which fixes all three.
Resources:
  StateBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      # Nothing under tables/ expires: a checkpoint there may list files that are still to be deleted.
      LifecycleConfiguration:
        Rules:
          - {Id: runs, Status: Enabled, Prefix: runs/, ExpirationInDays: 14}
          - {Id: leases, Status: Enabled, Prefix: leases/, ExpirationInDays: 14}
          - {Id: athena, Status: Enabled, Prefix: athena/, ExpirationInDays: 14}
          - {Id: deleted, Status: Enabled, Prefix: deleted/, ExpirationInDays: 90}
          - {Id: uploads, Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}

  OwnWorkGroup:
    Type: AWS::Athena::WorkGroup
    Condition: OwnsWorkGroup
    Properties:
      Name: !Ref AWS::StackName
      Description: Runs VACUUM for icepress.
      RecursiveDeleteOption: true
      WorkGroupConfiguration:
        EnforceWorkGroupConfiguration: false
        ResultConfiguration:
          OutputLocation: !Sub s3://${StateBucket}/athena/

  # Without s3:ListBucket, S3 answers a missing key with 403, and a lost file would look like a missing permission.
  CommonFunctionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What every icepress function needs. It changes nothing in a table.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TellMissingFromDenied
            Effect: Allow
            Action: s3:ListBucket
            Resource: [!GetAtt StateBucket.Arn, !Sub "arn:${AWS::Partition}:s3:::${DataBucket}"]
          - Sid: ReadTableFiles
            Effect: Allow
            Action: s3:GetObject
            Resource: !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:s3:::${DataBucket}/${DataPrefix}/*"]]
          - Sid: HoldLeases
            Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource: !Sub ${StateBucket.Arn}/leases/*
          - !If
            - HasKmsKey
            - Sid: DecryptTableFiles
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArn
              Condition:
                StringLike: {kms:ViaService: s3.*}
            - !Ref AWS::NoValue

  EncryptPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKmsKey
    Properties:
      Description: Lets the icepress functions that write to tables use the tables' key.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: kms:GenerateDataKey
            Resource: !Ref KmsKeyArn
            Condition:
              StringLike: {kms:ViaService: s3.*}

  PlanFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Starts, plans and finishes an icepress run.
      CodeUri: ../target/lambda/plan/bootstrap.zip
      Role: !GetAtt PlanRole.Arn
      LoggingConfig: {LogGroup: !Ref PlanLogs}
      Environment:
        Variables: {ICEPRESS_VACUUM_ENGINE: !Ref VacuumEngine}

  PlanLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /icepress/${AWS::StackName}/plan
      RetentionInDays: 30

  PlanRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref CommonFunctionPolicy]
      Policies:
        - PolicyName: plan
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt PlanLogs.Arn
              - Sid: KeepRunState
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload]
                Resource: !Sub ${StateBucket.Arn}/runs/*
              - Sid: FindTables
                Effect: Allow
                Action: glue:GetTable
                Resource: !Split
                  - ","
                  - !Sub
                    - "${Glue}:catalog,${Glue}:database/*,arn:*:glue:*:*:table/${Names}"
                    - Glue: !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}
                      Names: !Join [/, !Split [., !Join [",arn:*:glue:*:*:table/", !Ref Tables]]]

  RewriteChunkFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Rewrites one chunk of a table's files.
      CodeUri: ../target/lambda/rewrite-chunk/bootstrap.zip
      Role: !GetAtt RewriteChunkRole.Arn
      LoggingConfig: {LogGroup: !Ref RewriteChunkLogs}
      # Sorts spill here.
      EphemeralStorage: {Size: 10240}

  RewriteChunkLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /icepress/${AWS::StackName}/rewrite-chunk
      RetentionInDays: 30

  RewriteChunkRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref CommonFunctionPolicy
        - !If [HasKmsKey, !Ref EncryptPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: rewrite-chunk
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt RewriteChunkLogs.Arn
              - Sid: KeepRunState
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload]
                Resource: !Sub ${StateBucket.Arn}/runs/*
              - Sid: WriteOwnFiles
                Effect: Allow
                Action: [s3:PutObject, s3:AbortMultipartUpload, s3:DeleteObject]
                Resource: !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:s3:::${DataBucket}/${DataPrefix}/*icepress-*"]]

  CommitFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Commits the rewritten chunks as one snapshot.
      CodeUri: ../target/lambda/commit/bootstrap.zip
      Role: !GetAtt CommitRole.Arn
      LoggingConfig: {LogGroup: !Ref CommitLogs}

  CommitLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /icepress/${AWS::StackName}/commit
      RetentionInDays: 30

  CommitRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref CommonFunctionPolicy
        - !If [HasKmsKey, !Ref EncryptPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: commit
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt CommitLogs.Arn
              - Sid: KeepRunState
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload]
                Resource: !Sub ${StateBucket.Arn}/runs/*
              - Sid: WriteOwnMetadata
                Effect: Allow
                Action: [s3:PutObject, s3:AbortMultipartUpload, s3:DeleteObject]
                Resource:
                  - !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:s3:::${DataBucket}/${DataPrefix}/*icepress-*"]]
                  - !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:s3:::${DataBucket}/${DataPrefix}/*.metadata.json"]]
              - Sid: CommitToTables
                Effect: Allow
                Action: [glue:GetTable, glue:UpdateTable]
                Resource: !Split
                  - ","
                  - !Sub
                    - "${Glue}:catalog,${Glue}:database/*,arn:*:glue:*:*:table/${Names}"
                    - Glue: !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}
                      Names: !Join [/, !Split [., !Join [",arn:*:glue:*:*:table/", !Ref Tables]]]

  VacuumLoopFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Runs one step of clean-up, by itself or through Athena.
      CodeUri: ../target/lambda/vacuum-loop/bootstrap.zip
      Role: !GetAtt VacuumLoopRole.Arn
      LoggingConfig: {LogGroup: !Ref VacuumLoopLogs}
      Environment:
        Variables:
          ICEPRESS_ATHENA_WORKGROUP: !If [OwnsWorkGroup, !Ref OwnWorkGroup, !Ref AthenaWorkGroup]
          ICEPRESS_ATHENA_OUTPUT: !If
            - HasAthenaOutput
            - !Join ["", ["s3://", !Join [/, !Split [//, !Sub "${AthenaOutputBucket}/${AthenaOutputPrefix}/"]]]]
            - ""

  VacuumLoopLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /icepress/${AWS::StackName}/vacuum-loop
      RetentionInDays: 30

  VacuumLoopRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref CommonFunctionPolicy
        - !If [HasKmsKey, !Ref EncryptPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: vacuum-loop
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt VacuumLoopLogs.Arn
              - Sid: KeepCheckpoints
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload, s3:DeleteObject]
                Resource: !Sub ${StateBucket.Arn}/tables/*
              - Sid: RecordDeletions
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload]
                Resource: !Sub ${StateBucket.Arn}/deleted/*
              # Orphan removal must see every table, to refuse a location that another one shares.
              - Sid: FindOverlappingTables
                Effect: Allow
                Action: [glue:GetDatabases, glue:GetTables]
                Resource:
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/*
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/*
              - Sid: ExpireSnapshots
                Effect: Allow
                Action: [glue:GetDatabase, glue:GetTable, glue:UpdateTable]
                Resource: !Split
                  - ","
                  - !Sub
                    - "${Glue}:catalog,${Glue}:database/*,arn:*:glue:*:*:table/${Names}"
                    - Glue: !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}
                      Names: !Join [/, !Split [., !Join [",arn:*:glue:*:*:table/", !Ref Tables]]]
              - Sid: CleanTables
                Effect: Allow
                Action: [s3:PutObject, s3:AbortMultipartUpload, s3:DeleteObject]
                Resource: !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:s3:::${DataBucket}/${DataPrefix}/*"]]
              # The rest is for Athena, which acts with its caller's rights. Any run's input may choose it.
              - Sid: RunVacuum
                Effect: Allow
                Action:
                  - athena:StartQueryExecution
                  - athena:GetQueryExecution
                  - athena:StopQueryExecution
                  - athena:GetWorkGroup
                  - athena:GetDataCatalog
                Resource:
                  - !Sub
                    - arn:${AWS::Partition}:athena:${AWS::Region}:${AWS::AccountId}:workgroup/${Name}
                    - Name: !If [OwnsWorkGroup, !Ref OwnWorkGroup, !Ref AthenaWorkGroup]
                  - !Sub arn:${AWS::Partition}:athena:${AWS::Region}:${AWS::AccountId}:datacatalog/AwsDataCatalog
              - Sid: LocateTables
                Effect: Allow
                Action: s3:GetBucketLocation
                Resource: !Sub arn:${AWS::Partition}:s3:::${DataBucket}
              - Sid: LocateResults
                Effect: Allow
                Action: [s3:GetBucketLocation, s3:ListBucket, s3:ListBucketMultipartUploads]
                Resource: !If
                  - HasAthenaOutput
                  - !Sub arn:${AWS::Partition}:s3:::${AthenaOutputBucket}
                  - !GetAtt StateBucket.Arn
              - Sid: WriteResults
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload, s3:ListMultipartUploadParts]
                Resource: !If
                  - HasAthenaOutput
                  - !Join [/, !Split [//, !Sub "arn:${AWS::Partition}:s3:::${AthenaOutputBucket}/${AthenaOutputPrefix}/*"]]
                  - !Sub ${StateBucket.Arn}/athena/*

  StateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Type: STANDARD
      DefinitionUri: ../statemachine/maintain.asl.json
      DefinitionSubstitutions:
        GetObjectArn: !Sub arn:${AWS::Partition}:states:::s3:getObject
        StartExecutionArn: !Sub arn:${AWS::Partition}:states:::states:startExecution
        PlanFunctionArn: !GetAtt PlanFunction.Arn
        RewriteChunkFunctionArn: !GetAtt RewriteChunkFunction.Arn
        CommitFunctionArn: !GetAtt CommitFunction.Arn
        VacuumLoopFunctionArn: !GetAtt VacuumLoopFunction.Arn
      Role: !GetAtt StateMachineRole.Arn
      Tracing: {Enabled: true}
      Logging:
        Level: ERROR
        IncludeExecutionData: true
        Destinations:
          - CloudWatchLogsLogGroup: {LogGroupArn: !GetAtt StateMachineLogs.Arn}

  StateMachineLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      # Under /aws/vendedlogs/, a group does not use up room in the account's log resource policy.
      LogGroupName: !Sub /aws/vendedlogs/states/icepress/${AWS::StackName}
      RetentionInDays: 30

  StateMachineRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: states.amazonaws.com}}]
      Policies:
        - PolicyName: steps
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: InvokeFunctions
                Effect: Allow
                Action: lambda:InvokeFunction
                Resource:
                  - !GetAtt PlanFunction.Arn
                  - !GetAtt RewriteChunkFunction.Arn
                  - !GetAtt CommitFunction.Arn
                  - !GetAtt VacuumLoopFunction.Arn
              - Sid: ReadMapItems
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${StateBucket.Arn}/runs/*/items.json
              # Step Functions needs these on every resource.
              - Sid: LogAndTrace
                Effect: Allow
                Action:
                  - logs:CreateLogDelivery
                  - logs:GetLogDelivery
                  - logs:UpdateLogDelivery
                  - logs:DeleteLogDelivery
                  - logs:ListLogDeliveries
                  - logs:PutResourcePolicy
                  - logs:DescribeResourcePolicies
                  - logs:DescribeLogGroups
                  - xray:PutTraceSegments
                  - xray:PutTelemetryRecords
                  - xray:GetSamplingRules
                  - xray:GetSamplingTargets
                Resource: "*"

  # Inside the role, naming the state machine would be a circular dependency.
  StateMachineChildrenPolicy:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: children
      Roles: [!Ref StateMachineRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: states:StartExecution
            Resource: !Ref StateMachine
          - Effect: Allow
            Action: [states:DescribeExecution, states:StopExecution]
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${StateMachine.Name}:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${StateMachine.Name}/*

  Schedule:
    Type: AWS::Scheduler::Schedule
    Condition: HasSchedule
    # A rate schedule may fire as soon as it exists.
    DependsOn: StateMachineChildrenPolicy
    Properties:
      Description: Starts icepress on its tables.
      ScheduleExpression: !Ref ScheduleExpression
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Ref StateMachine
        RoleArn: !GetAtt ScheduleRole.Arn
        Input: !Sub
          - '{"tables": ["${Names}"]}'
          - Names: !Join ['", "', !Ref Tables]
        RetryPolicy: {MaximumEventAgeInSeconds: 900, MaximumRetryAttempts: 5}

  ScheduleRole:
    Type: AWS::IAM::Role
    Condition: HasSchedule
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: scheduler.amazonaws.com}
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: start
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: states:StartExecution, Resource: !Ref StateMachine}]

  FailedRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An icepress run failed. The failed execution's error and cause say why.
      Namespace: AWS/States
      MetricName: ExecutionsFailed
      Dimensions: [{Name: StateMachineArn, Value: !Ref StateMachine}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  TimedOutRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An icepress run was stopped after 24 hours.
      Namespace: AWS/States
      MetricName: ExecutionsTimedOut
      Dimensions: [{Name: StateMachineArn, Value: !Ref StateMachine}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

Outputs:
  StateMachineArn:
    Description: 'Start it with {"table": "db.name"}.'
    Value: !Ref StateMachine
  StateBucket:
    Description: Plans, checkpoints and lists of deleted files. It stays when the stack is deleted.
    Value: !Ref StateBucket
