// Where the page gets what it shows.

type Query = Record<string, string | number | undefined>;

/** What both the server and an exported file can say of a session. Null is what a file lacks. */
interface Histories {
  canWrite(): Promise<boolean>;
  /** Differs after any write to the files of a session, or of the store. */
  version(session?: string): Promise<string>;
  scene(session: string, at?: string): Promise<Scene>;
  heads(session: string): Promise<string>;
  indicators(session: string): Promise<Indicator[]>;
  verification(session: string): Promise<Verification>;
  cards(session: string, events: number[], extent?: Extent): Promise<Card[]>;
  search(session: string, text: string): Promise<{ events: number[]; complete: boolean }>;
  faultUsers(session: string, fault: number): Promise<FaultUser[] | null>;
  forkTree(session: string): Promise<ForkTree>;
  fates(earlier: string, later: string): Promise<Fates | null>;
  difference(
    earlier: string,
    later: string,
    before: number,
    after: number,
    extent: Extent,
  ): Promise<StepDifference | null>;
}

/** The server. */
interface Store extends Histories {
  file: null;
  bytes(session: string, hash: string, name: string): Promise<Blob>;
  post(session: string, route: string, body: object): Promise<unknown>;
  changes(session: string): Promise<Changes>;
  sessions(filter: Query): Promise<SessionRows>;
  standings(sessions: string[]): Promise<Standing[]>;
  searchStore(query: Query): Promise<SearchResults>;
  actions(filter: Query): Promise<Audit>;
  cost(query: Query): Promise<CostPage>;
  blame(query: Query): Promise<BlamePage>;
}

/** The file that the page was opened from. */
interface ExportedFile extends Histories {
  file: { session: string; writtenAt: string; contents(): Promise<FileContents> };
}

type Source = Store | ExportedFile;
