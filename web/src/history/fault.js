// How far one fault had spread at a moment: which steps used it, and which only saw it.

export class FaultReach {
  /**
   * By step: the step that it used, and the evidence.
   * @type {Map<number, { through: number, evidence: string | null }>}
   */
  users = new Map();

  /** @param {Moment} moment @param {number} fault @param {FaultUser[]} users */
  constructor(moment, fault, users) {
    this.fault = fault;
    this.sides = moment.sidesOf(fault);
    for (const [step, through, phrase] of users) {
      const evidence =
        phrase?.replace(/(?<=^the file ).*/, (path) => moment.scene.shortPath(path)) ?? null;
      if (step <= moment.at) this.users.set(step, { through, evidence });
    }
  }

  /** Empty for a step that is not downstream of the fault. @param {number} step */
  of(step) {
    return this.users.has(step) ? "used" : this.sides[step] > 0 ? "seen" : "";
  }

  /** Its reach and the evidence, in a few words. @param {number} step */
  phrase(step) {
    const user = this.users.get(step);
    if (!user) return this.sides[step] > 0 ? "only saw it" : "";
    return user.evidence ? `used ${user.evidence}` : "may have used it";
  }
}
